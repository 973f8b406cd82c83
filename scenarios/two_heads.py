"""Train a shared trunk with two heads, then freeze the trunk and fine-tune one head.

The heads give an oscillator's position and a sensor's reading. The sensor is then replaced by one
that lags, and a few new readings retrain its head alone. Writes two-heads.png.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli

NOISE = 0.02
SAMPLES, NEW_SAMPLES = 256, 32
EPOCHS = 300
LAG = 1.0  # radians
TIMES = np.linspace(-2.0, 2.0, SAMPLES)[:, None]

Curves = dict[str, np.ndarray]


class TwoHeads(ws.nn.Model):
    """Features of the time, and a linear head on them for each output."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ws.nn.Sequential([ws.nn.Dense(32, "tanh"), ws.nn.Dense(32, "tanh")])
        self.heads = {"position": ws.nn.Dense(1), "sensor": ws.nn.Dense(1)}

    def call(self, t: ws.Tensor) -> dict[str, ws.Tensor]:
        features = self.trunk(t)
        return {name: head(features) for name, head in self.heads.items()}


def oscillator(t: np.ndarray, lag: float = 0.0) -> Curves:
    """The true position and reading."""
    decay = np.exp(-0.3 * (t + 2))
    return {"position": decay * np.cos(3 * t), "sensor": decay * np.sin(3 * t - lag)}


def measured(t: np.ndarray, lag: float = 0.0) -> Curves:
    """The same with noise."""
    noisy = ws.tree.map(lambda y: ws.random.normal(y, NOISE), oscillator(t, lag))
    return ws.tree.map(np.asarray, noisy)


def train(model: TwoHeads, loss: object, t: np.ndarray, targets: Curves) -> list[float]:
    """Fit whatever is not frozen, and return the loss of each epoch."""
    rate = ws.optimizers.schedules.CosineDecay(0.02, EPOCHS * len(t) // 32)
    model.compile(ws.optimizers.Adam(rate), loss)
    return model.fit(t, targets, batch_size=32, epochs=EPOCHS, verbose=0).history["loss"]


def draw(
    path: Path, losses: dict[str, list[float]], before: Curves, after: Curves, new: tuple
) -> None:
    """Plot both trainings, and each head before and after the second."""
    with ws.plot.figure(path, size=(12, 3.8)) as figure:
        loss_ax, *head_axes = figure.subplots(1, 3)
        for (name, values), color in zip(losses.items(), ("C0", "C1"), strict=True):
            loss_ax.semilogy(values, color, linewidth=1, label=name)
        loss_ax.set(title="Training", xlabel="epoch", ylabel="mean squared error")
        for ax, (name, truth) in zip(head_axes, oscillator(TIMES, LAG).items(), strict=True):
            ax.plot(TIMES, truth, color="0.8", linewidth=6, label="true, new sensor")
            ax.plot(TIMES, before[name], "C0", label="before")
            ax.plot(TIMES, after[name], "C1--", label="after")
            ax.set(title=f"The {name} head", xlabel="time", ylabel=name, ylim=(-0.9, 1.3))
        head_axes[1].plot(*new, "k.", markersize=4, label="new readings")
        for ax in figure.axes:
            ax.legend()


def main(options: argparse.Namespace) -> None:
    """Train both heads, fine-tune one, and check that the other did not move."""
    ws.random.seed(options.seed)
    model = TwoHeads()
    losses = {"trunk and both heads": train(model, "mse", TIMES, measured(TIMES))}
    before = model.predict(TIMES)

    model.trunk.trainable = model.heads["position"].trainable = False
    few = np.linspace(-2.0, 2.0, NEW_SAMPLES)[:, None]
    readings = measured(few, LAG)["sensor"]
    losses["the sensor head alone"] = train(model, {"sensor": "mse"}, few, {"sensor": readings})
    after = model.predict(TIMES)

    truth = oscillator(TIMES, LAG)["sensor"]
    old, new = (np.sqrt(np.mean((curves["sensor"] - truth) ** 2)) for curves in (before, after))
    print(f"The sensor head's error fell from {old:.3f} to {new:.3f}.")
    print(f"The position head moved by {np.abs(after['position'] - before['position']).max():g}.")
    picture = options.out / "two-heads.png"
    ws.mpi.on_first(draw, picture, losses, before, after, (few, readings))
    print(f"Wrote {picture}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
