"""Several ranks give what one process does, and end cleanly when one of them fails."""

import h5py
import numpy as np
import pytest
from support import assert_close, run_script

from wavesim.cli import main

PROGRAM = """
import os, sys
import numpy as np
import wavesim as ws
from wavesim import solvers as pde

simulation = pde.Simulation(pde.Diffusion(pde.Grid(50)), dt=0.1)
checkpoint = pde.Checkpoint("state.h5", every=10)
simulation.run(np.arange(50.0), steps=10, checkpoint=checkpoint)
if ws.mpi.rank() == 1:
    {}
simulation.resume(steps=30, checkpoint=checkpoint)
"""


@pytest.mark.parametrize(
    ("ranks", "checks"),
    [
        (2, "maps feedback every_op programs one_array_twice small_budget refusals"),
        (3, "wave periodic until_settled"),
        (4, "periodic"),
    ],
)
def test_values_and_gradients_are_those_of_one_process(mpiexec, ranks, checks):
    mpiexec(ranks, "-m", "on_ranks", *checks.split())


def test_a_checkpoint_resumes_on_other_ranks(mpiexec):
    for ranks, steps in ((3, 20), (2, 40)):
        mpiexec(ranks, "-m", "on_ranks", f"files:{steps}")


def test_the_pond_is_the_same_and_speaks_once(mpiexec, tmp_path):
    options = ["run", "pond", "--size", "47", "--steps", "12", "--out"]
    done = mpiexec(3, "-m", "wavesim", *options, "ranks")
    assert "over 3 ranks" in done.stdout
    assert (done.stdout.count("Wrote"), done.stderr.count("Simulated")) == (1, 1)
    assert main([*options, str(tmp_path / "alone")]) == 0
    with (
        h5py.File(tmp_path / "ranks/pond.h5") as ours,
        h5py.File(tmp_path / "alone/pond.h5") as one,
    ):
        assert list(ours) == list(one)
        assert_close([ours[name][()] for name in one], [one[name][()] for name in one], 0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise OSError('the disk is gone')", "OSError: the disk is gone"),
        ("sys.exit()", "rank 1 is at the end of the program"),
    ],
)
def test_a_fault_on_one_rank_ends_them_all(mpiexec, tmp_path, fault, message):
    (tmp_path / "program.py").write_text(PROGRAM.format(fault))
    assert message in mpiexec(2, "program.py", fails=True).stderr
    with h5py.File(tmp_path / "state.h5") as file:
        assert np.isfinite(file["carry.u"]).all()


def test_a_failed_rank_does_not_wait_for_a_busy_one(mpiexec):
    program = "import time, wavesim as ws; assert not ws.mpi.rank(), 'broken'; time.sleep(900)"
    assert "AssertionError: broken" in mpiexec(2, "-c", program, fails=True).stderr


def test_a_mistake_on_the_command_line_is_one_line(mpiexec, tmp_path):
    (tmp_path / "file").touch()
    done = mpiexec(2, "-m", "wavesim", "run", "pond", "--out", "file", fails=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "it is a file" in done.stderr


@pytest.mark.parametrize(
    ("first", "message"),
    [("", "the two do not match"), ("sys.modules['mpi4py'] = None", "`mpi` extra")],
)
def test_a_launcher_without_its_library_is_named(mpiexec, tmp_path, first, message):
    script = f"""
import sys
{first}
import wavesim as ws
try:
    ws.map(ws.sin, ws.arange(4.0))
except ws.errors.RankError as error:
    print(error)
"""
    assert message in run_script(tmp_path / "script.py", script, OMPI_COMM_WORLD_SIZE="4")
