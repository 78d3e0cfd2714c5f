import tempfile

import cloudpickle
import numpy as np
import pytest

import ptx
from ptx.emulator import Emulator
from refimpl.ir.types import ELEMENT_TYPES, TensorType
from tests.verify.bench import toy
from verify.bench.peers import DeviceCopy, PlanPeer
from verify.bench.targets import AnyInput, AtMost, Speedup
from verify.bench.workloads import Workload, same_results, shared_through_files
from verify.contracts.equality import compare_results
from verify.inputs import generate_inputs


def verdicts(report):
    return {verdict.target: (verdict.value, verdict.met) for verdict in report.cases[0].verdicts}


def test_peers_are_checked_and_none_loses_the_run():
    report = toy.run(Emulator(), peers=[toy.BROKEN, toy.BACKWARDS, DeviceCopy(), toy.TWICE])
    ours, broken, backwards, twice = report.cases[0].measurements
    assert (broken.status, broken.note, broken.figures) == (
        "failed",
        "ZeroDivisionError: division by zero",
        {},
    )
    assert (backwards.status, backwards.figures) == ("wrong", {})
    program = toy.program((1, 20))
    assert ours.figures["span"] == ptx.profile(program, *generate_inputs(program.signature, "random")).span
    assert report.cases[0].speedup_over(twice) == 2
    assert report.kind == "counts" and not any("_us" in figure for figure in ours.figures)


def test_targets_are_judged_only_on_figures_that_exist():
    targets = [Speedup(2, "span"), Speedup(2.1, "span"), Speedup(9), Speedup(1, "span", over="backwards")]
    targets += [AtMost("launches", lambda program: len(program.arguments) - 1), AnyInput()]
    yardstick = PlanPeer("yardstick", ptx.plan, role="yardstick")
    assert verdicts(toy.run(Emulator(), peers=[toy.TWICE, toy.BACKWARDS, yardstick], targets=targets)) == {
        "2x in span over the best peer": (2, True),
        "2.1x in span over the best peer": (2, False),
        "1x in span over backwards": (None, None),
        "launches at most 0": (1, False),
        "local_bytes at most 0": (0, True),
    }


def test_thorough_tries_every_configuration_and_pattern():
    peer = PlanPeer("again", toy.repeated, [{"times": 3}, {"times": 0}, {"times": 2}])
    assert toy.by_name(toy.run(Emulator(), peers=[peer]))["again"].note == "times=3"
    report = toy.run(Emulator(), thorough=True, peers=[peer], targets=[AnyInput(), AnyInput(0.5)])
    assert toy.by_name(report)["again"].note == "times=2"
    assert [each.role for each in report.cases[0].measurements].count("pattern") == 5
    assert [verdict.met for verdict in report.cases[0].verdicts] == [True, False, True]


def test_a_smaller_size_is_stated():
    (result,) = toy.run(Emulator(), shape=(9000, 20), emulated_shape=(1, 20)).cases
    assert result.title == "sort toy (at 1x20)"


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 5)])
def test_a_workload_reaches_a_process_as_files_and_they_are_removed(shape, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    arrays = generate_inputs([TensorType(shape, ELEMENT_TYPES[name]) for name in ("f8E5M2", "i1", "f64")])
    with shared_through_files(Workload(arrays, [array.T for array in arrays])) as load:
        work = cloudpickle.loads(cloudpickle.dumps(load))()
        assert compare_results([*arrays, *(x.T for x in arrays)], [*work.arrays, *work.expected]) is None
    assert list(tmp_path.iterdir()) == []


def test_only_indices_may_be_wider():
    work = Workload((), [np.float32([1]), np.int32([7])])
    assert same_results(work, [np.float32([1]), np.int64([7])])
    for wrong in (
        [np.float32([1]), np.int64([7 + 2**32])],
        [np.float64([1]), np.int32([7])],
        [np.float32([1])],
    ):
        assert not same_results(work, wrong)
