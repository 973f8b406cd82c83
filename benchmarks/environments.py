"""Each peer's own Python environment, installed on first use."""

import platform
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).with_name(".peers")

_TENSORFLOW = "tensorflow-cpu" if platform.machine() == "x86_64" else "tensorflow"
# Installed one at a time and in order, so that Deepwave does not choose its own PyTorch.
REQUIREMENTS = {
    "deepwave": ["torch==2.16.0", "deepwave==0.1.1", "numpy==2.6.0"],
    "devito": ["devito==4.8.23"],
    "jax": ["jax==0.12.2"],
    "tensorflow": ["numpy==2.5.5", f"{_TENSORFLOW}==2.22.1"],  # It fails to import with NumPy 2.6.
}


class InstallError(Exception):
    pass


def interpreter(library: str) -> Path:
    """The Python that has this library. wavesim and NumPy use the one that is running."""
    if library not in REQUIREMENTS:
        return Path(sys.executable)
    folder, requirements = PEERS / library, REQUIREMENTS[library]
    python, stamp = folder / "bin" / "python", PEERS / f"{library}.installed"
    if python.exists() and stamp.exists() and stamp.read_text().split() == requirements:
        return python
    print(f"Installing {' '.join(requirements)} in {folder}", file=sys.stderr)
    commands = [] if python.exists() else [[sys.executable, "-m", "venv", folder]]
    commands += [[python, "-m", "pip", "install", "--quiet", pin] for pin in requirements]
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise InstallError(f"{done.stdout}{done.stderr}Could not install {command[-1]}.")
    stamp.write_text("\n".join(requirements))
    return python
