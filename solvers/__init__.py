"""Partial differential equations on regular grids, differentiable in every number they take."""

from .boundaries import Absorbing, Dirichlet, IncidentWave, Neumann, Periodic, Robin, Sponge
from .checkpoints import Checkpoint
from .equations import Acoustic, Diffusion, Elastic, Equation, ShallowWater, Wave
from .errors import AccuracyWarning, BlowUpError, SetupError, StabilityError
from .grid import Grid
from .integrators import (
    RK4,
    RKC,
    SSPRK3,
    DormandPrince,
    Euler,
    Heun,
    Leapfrog,
    RungeKutta,
    SymplecticEuler,
)
from .records import Energy, Mass, Probes, Record
from .running import Result
from .signals import Ricker, Signal, Tabulated, ToneBurst
from .simulation import Simulation
from .snapshots import Snapshots
from .snapshots import open_snapshots as open
from .sources import PointSource
from .weights import stencil_weights

__all__ = [
    "RK4",
    "RKC",
    "SSPRK3",
    "Absorbing",
    "AccuracyWarning",
    "Acoustic",
    "BlowUpError",
    "Checkpoint",
    "Diffusion",
    "Dirichlet",
    "DormandPrince",
    "Elastic",
    "Energy",
    "Equation",
    "Euler",
    "Grid",
    "Heun",
    "IncidentWave",
    "Leapfrog",
    "Mass",
    "Neumann",
    "Periodic",
    "PointSource",
    "Probes",
    "Record",
    "Result",
    "Ricker",
    "Robin",
    "RungeKutta",
    "SetupError",
    "ShallowWater",
    "Signal",
    "Simulation",
    "Snapshots",
    "Sponge",
    "StabilityError",
    "SymplecticEuler",
    "Tabulated",
    "ToneBurst",
    "Wave",
    "open",
    "stencil_weights",
]
