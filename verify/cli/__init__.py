"""The `warpbook` command. Each subcommand has a module, which imports its machinery only when it runs."""

import sys

import typer

from verify.cli import bench, check, export, fuzz, hardware, lab, mutants, run

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def warpbook() -> None:
    """Check, run, fuzz and benchmark GPU kernels against a numpy reference.

    Exit status: 0 all agree, 1 a disagreement or a kernel fault, 2 bad input or usage.
    """


for subcommand in (
    check.check,
    run.run,
    fuzz.fuzz,
    bench.bench,
    export.export,
    lab.lab,
    mutants.mutants,
    hardware.hardware,
):
    app.command()(subcommand)


def main() -> None:
    run_app(app)


def run_app(command: typer.Typer) -> None:
    """Turns the errors that are no fault of ours into one message and an exit status."""
    try:
        command(prog_name="warpbook")
    except Exception as error:
        # Imported only now, since they bring numpy and the planner, for which `--help` should not wait.
        from ptx.errors import DeviceError, KernelFault
        from refimpl.ir.errors import InputError

        if not isinstance(error, KernelFault | DeviceError | InputError | OSError | MemoryError):
            raise
        print(f"error: {_cause(error)}", file=sys.stderr)
        sys.exit(1 if isinstance(error, KernelFault | DeviceError) else 2)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"this input needs more memory than there is. {error}".rstrip()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
