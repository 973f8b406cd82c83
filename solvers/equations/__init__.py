"""The equations that a `Simulation` can run."""

from .acoustic import Acoustic
from .custom import Equation
from .diffusion import Diffusion
from .elastic import Elastic
from .shallow_water import ShallowWater
from .wave import Wave

__all__ = ["Acoustic", "Diffusion", "Elastic", "Equation", "ShallowWater", "Wave"]
