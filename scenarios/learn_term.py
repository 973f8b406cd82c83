"""Learn the missing term of a PDE: a small network inside each time step, trained on records.

The diffusion is known and the reaction is not. The network never sees the reaction, only noisy
records of the field, and its gradient goes back through the whole run. Writes learn-term.png.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde

DIFFUSIVITY = 1e-3
DT, STEPS = 0.04, 30
NOISE = 0.01
ITERATIONS = 400
CENTRES = np.linspace(-3.0, 3.0, 12)  # Each unit starts out bending at its own value of u.

GRID = pde.Grid(shape=(64,), bounds=[(0.0, 1.0)], boundary="periodic")
(X,) = GRID.axes
SEEN = 0.5 + 0.5 * np.sin(2 * np.pi * X)
UNSEEN = 0.8 * np.exp(-(((X - 0.3) / 0.1) ** 2)) + 0.4 * np.exp(-(((X - 0.75) / 0.06) ** 2))

Reaction = Callable[[ws.Tensor], ws.Tensor]


def true_reaction(u: ws.Tensor) -> ws.Tensor:
    """A population that dies out below 0.3 and grows to 1 above it."""
    return 6 * u * (1 - u) * (u - 0.3)


def simulate(reaction: Reaction, start: np.ndarray) -> ws.Tensor:
    """The field at each step, shaped (time, x)."""

    def rates(t: float, state: dict[str, ws.Tensor]) -> dict[str, ws.Tensor]:
        u = state["u"]
        return {"u": DIFFUSIVITY * GRID.laplacian(u) + reaction(u)}

    everywhere = {"u": pde.Probes("u", at=X[:, None])}
    simulation = pde.Simulation(pde.Equation(GRID, rates), dt=DT, record=everywhere)
    return simulation.run({"u": start}, steps=STEPS).records["u"]


def train(network: ws.nn.Sequential, observed: ws.Tensor) -> list[float]:
    """Fit the network so that the simulation matches the records, and return each loss."""
    rate = ws.optimizers.schedules.CosineDecay(0.05, ITERATIONS)
    optimizer = ws.optimizers.Adam(rate, beta_2=0.99)

    @ws.function
    def step() -> ws.Tensor:
        with ws.GradientTape() as tape:
            loss = ws.mean((simulate(network, SEEN) - observed) ** 2)
        weights = network.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    return [step().item() for _ in range(ITERATIONS)]


def draw(path: Path, network: Reaction, losses: list[float], ends: dict[str, np.ndarray]) -> None:
    """Plot the training, the term, and a forecast from a start that was not trained on."""
    u = ws.linspace(0.0, 1.0, 101)
    with ws.plot.figure(path, size=(12, 3.8)) as figure:
        loss_ax, term_ax, field_ax = figure.subplots(1, 3)
        loss_ax.semilogy(losses, color="black", label="misfit")
        loss_ax.axhline(NOISE**2, color="0.6", linestyle=":", label="noise")
        loss_ax.set(title="Training", xlabel="iteration", ylabel="mean squared error")
        term_ax.plot(u.numpy(), true_reaction(u).numpy(), color="0.75", linewidth=5, label="true")
        term_ax.plot(u.numpy(), network(u).numpy(), "C0", label="learned")
        term_ax.set(title="The missing term", xlabel="u", ylabel="reaction")
        field_ax.plot(X, UNSEEN, "k:", linewidth=1, label="start")
        field_ax.plot(X, ends["true"], color="0.75", linewidth=5, label="true")
        field_ax.plot(X, ends["learned"], "C0", label="learned")
        field_ax.set(title=f"A new start, at t = {DT * STEPS:g}", xlabel="x", ylabel="u")
        for ax in figure.axes:
            ax.legend()


def main(options: argparse.Namespace) -> None:
    """Record the true equation, learn its reaction, and try that on a new start."""
    ws.random.seed(options.seed)
    records = simulate(true_reaction, SEEN)
    observed = records + ws.random.normal(scale=NOISE, size=records.shape)

    network = ws.nn.Sequential(
        [
            lambda u: 4 * u[:, None] - 2,  # Each cell is one example, centred on zero.
            ws.nn.Dense(12, "tanh", kernel_initializer="ones", bias_initializer=CENTRES),
            ws.nn.Dense(1, kernel_initializer="zeros"),
            lambda rates: rates[:, 0],
        ]
    )
    losses = train(network, observed)

    reactions: dict[str, Reaction] = {"true": true_reaction, "learned": network}
    ends = {name: simulate(reaction, UNSEEN)[-1].numpy() for name, reaction in reactions.items()}
    print(f"The misfit fell from {losses[0]:.2e} to {losses[-1]:.2e}; the noise is {NOISE**2:.0e}.")
    print(f"Largest error from a new start: {np.abs(ends['learned'] - ends['true']).max():.4f}")
    picture = options.out / "learn-term.png"
    ws.mpi.on_first(draw, picture, network, losses, ends)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
