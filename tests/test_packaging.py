"""The wheel holds the whole package under one name, and importing it is light."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support import run_script

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_nothing_else(tmp_path):
    source, skip = tmp_path / "source", shutil.ignore_patterns("__pycache__")
    for folder in ("wavesim", "solvers", "scenarios"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skip)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    modules = {path.relative_to(source).as_posix() for path in source.glob("[sw]*/**/*.py")}
    expected = {name if name.startswith("wavesim/") else f"wavesim/{name}" for name in modules}
    assert shipped == expected | {"wavesim/py.typed"}


def test_importing_loads_no_heavy_library(tmp_path):
    heavy = "{'numba', 'scipy', 'h5py', 'matplotlib'}"
    script = f"import sys, wavesim\nprint(sorted({heavy} & sys.modules.keys()))"
    assert run_script(tmp_path / "light.py", script).strip() == "[]"
