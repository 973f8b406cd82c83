"""Shallow water's reference cases."""

import numpy as np

import wavesim as ws
from wavesim import solvers as pde

DAM_BREAK = {"middle depth": 3.961748, "middle velocity": 7.340769, "shock speed": 9.819295}


def dam_break():
    """Ten metres of water released onto one."""
    grid = pde.Grid(400, bounds=[(-100, 100)])
    (x,) = grid.axes
    state = pde.Simulation(pde.ShallowWater(grid)).run(np.where(x < 0, 10, 1.0), until=8.0).state
    h, hu = state["h"].numpy(), state["hu"].numpy()
    middle = (x > 20) & (x < 70)
    depth, past = h[middle].mean(), x > 70
    shock = np.interp(-(depth + 1) / 2, -h[past], x[past])
    return dict(zip(DAM_BREAK, [depth, (hu / h)[middle].mean(), shock / 8], strict=True))


def island(dtype=np.float64):
    """A walled basin with a rough bed that rises through the surface at 0.3."""
    grid = pde.Grid((40, 30), bounds=[(0, 10), (0, 6)], dtype=dtype)
    x, y = grid.coordinates
    rough = 0.1 * np.random.default_rng(0).random(grid.shape)
    bed = 1.6 * np.exp(-((x - 6) ** 2 + (y - 3) ** 2) / 3) - 0.8 + rough
    basin = pde.ShallowWater(grid, bed=bed, friction=0.02)
    return pde.Simulation(basin, record={"mass": pde.Mass(every=8)}), x, bed


def lake_at_rest(dtype):
    """The largest change of depth or discharge in 1,000 steps, in water 1.1 deep."""
    simulation, _, bed = island(dtype)
    start = np.maximum(0.3 - bed, 0).astype(dtype)
    state = simulation.run(start, steps=1000).state
    return max(np.abs(x.numpy()).max() for x in (state["h"] - start, state["hu"], state["hv"]))


def mass_drift():
    """The largest relative change of mass while a bore washes over the island."""
    simulation, x, bed = island()
    mass = simulation.run(np.maximum(np.where(x < 2, 1.2, 0.3) - bed, 0), steps=2000).records[
        "mass"
    ]
    return np.abs(mass.numpy() / mass[0].item() - 1).max()


def bad_slopes_on_a_beach():
    """How many entries of a gradient are not finite, where half of the cells start dry."""
    grid = pde.Grid(30, bounds=[(0, 3)])
    bed = 0.2 * (grid.axes[0] - 1.5)

    def loss(p):
        beach = pde.ShallowWater(grid, bed=p["bed"], friction=p["friction"])
        return ws.sum(pde.Simulation(beach, dt=0.01).run(p["h"], steps=80).state["h"] ** 2)

    start = np.maximum(0.1 * (grid.axes[0] < 0.8) - bed, 0)
    slopes = ws.tree.leaves(ws.grad(loss)({"bed": bed, "friction": 0.02, "h": start}))
    assert all(np.any(slope.numpy()) for slope in slopes)
    return sum(np.count_nonzero(~np.isfinite(slope.numpy())) for slope in slopes)
