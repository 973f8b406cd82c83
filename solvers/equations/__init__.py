"""The equations that a `Simulation` can run."""

from .acoustic import Acoustic
from .custom import Equation
from .diffusion import Diffusion
from .wave import Wave

__all__ = ["Acoustic", "Diffusion", "Equation", "Wave"]
