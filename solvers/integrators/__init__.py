"""Explicit methods of stepping through time."""

from .adaptive import DormandPrince
from .base import Integrator
from .chebyshev import RKC
from .runge_kutta import RK4, SSPRK3, Euler, Heun, RungeKutta
from .symplectic import Leapfrog, SymplecticEuler

__all__ = [
    "RK4",
    "RKC",
    "SSPRK3",
    "DormandPrince",
    "Euler",
    "Heun",
    "Integrator",
    "Leapfrog",
    "RungeKutta",
    "SymplecticEuler",
]
