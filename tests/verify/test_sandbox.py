import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import verify
from refimpl.ir.errors import InputError
from verify.sandbox import Died, Sandbox


def refuse(*_):
    raise InputError("not this")


def hang(_):
    print("so far")
    time.sleep(600)


def test_a_process_is_prepared_once_and_replaced_when_it_hangs_or_fails():
    with closing(Sandbox(os.getpid)) as sandbox:
        first = sandbox.run(lambda pid: pid)
        with pytest.raises(InputError, match="not this"):
            sandbox.run(refuse)
        assert sandbox.run(lambda pid: pid) == first != os.getpid()
        with pytest.raises(Died, match=r"no answer in 0\.2 s\n  so far\n  at .*, in hang") as death:
            sandbox.run(hang, 0.2)
        assert death.value.how == "hang"
        with pytest.raises(Died, match="ZeroDivisionError") as death:
            sandbox.run(lambda _: 1 / 0)
        assert death.value.how == "crash" and sandbox.run(lambda pid: pid) != first


def test_a_process_that_cannot_be_prepared_is_bad_input():
    with closing(Sandbox(refuse)) as sandbox, pytest.raises(InputError, match="cannot be started: not this"):
        sandbox.run(print)


def test_the_callers_script_is_not_run_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from verify.sandbox import Sandbox\nprint(Sandbox(lambda: 6).run(lambda six: six * 7))"
    )
    variables = os.environ | {"PYTHONPATH": str(Path(verify.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, script], env=variables, text=True) == "42\n"
