"""Elastic waves' reference cases."""

import numpy as np
from scipy.optimize import brentq

from wavesim import solvers as pde


def rayleigh_error(p_speed=3**0.5, cells=32, order=4):
    """The relative error in the speed of a surface wave, with `cells` in a wavelength."""

    def secular(c):
        return (2 - c**2) ** 2 - 4 * np.sqrt((1 - c**2) * (1 - (c / p_speed) ** 2))

    speed = brentq(secular, 0.5, 0.999)
    q, s = np.sqrt(1 - (speed / p_speed) ** 2), np.sqrt(1 - speed**2)
    bounds, faces = [(0, 2 * np.pi), (0, 6 * np.pi)], {"x": "periodic", "y+": pde.Dirichlet()}
    grid = pde.Grid((cells, 3 * cells), bounds=bounds, order=order, boundary=faces)
    x, y = np.meshgrid(*grid.axes_of((0,)), indexing="ij")
    ux = np.sin(x) * (np.exp(-q * y) - 2 * q * s / (1 + s * s) * np.exp(-s * y))
    x, y = np.meshgrid(*grid.axes_of((1,)), indexing="ij")
    uy = q * np.cos(x) * (2 / (1 + s * s) * np.exp(-s * y) - np.exp(-q * y))
    solid = pde.Elastic(grid, p_speed=p_speed, s_speed=1.0, density=2.5)
    record = {"uy": pde.Probes("uy", at=(0.0, 0.0))}
    result = pde.Simulation(solid, dt=0.02, record=record).run({"ux": ux, "uy": -uy}, until=40.0)
    trace, times = result.records["uy"].numpy()[:, 0], result.times["uy"]
    crossings = times[np.flatnonzero(np.diff(np.sign(trace)))]
    return abs(np.pi / np.diff(crossings).mean() / speed - 1)
