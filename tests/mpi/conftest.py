import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def mpiexec(tmp_path):
    """Runs Python on so many ranks, with these arguments, in the test's folder."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent)
    if launcher is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs mpi4py, and mpiexec from the mpich wheel")

    def run(ranks, *arguments, fails=False, **environment):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=400
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done

    return run
