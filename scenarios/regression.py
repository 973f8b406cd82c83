"""Fit a line with Adam and a parabola with SGD, then save, load and plot the weights.

The smallest use of variables, the gradient tape and the optimisers.
"""

import argparse
import sys
from collections.abc import Mapping

import wavesim as ws
from wavesim import cli

SAMPLES = 400
NOISE = 0.02
STEPS = 300

Weights = Mapping[str, ws.Variable | float]


def polynomial(weights: Weights, x: ws.Tensor) -> ws.Tensor:
    """a x^2 + b x + c. A line has no weight a."""
    return weights.get("a", 0.0) * x**2 + weights["b"] * x + weights["c"]


def train(
    weights: dict[str, ws.Variable], optimizer: ws.optimizers.Optimizer, x: ws.Tensor, y: ws.Tensor
) -> list[float]:
    """Descend the mean squared error, and return its value at each step."""
    variables = list(weights.values())
    losses = []
    for _ in range(STEPS):
        with ws.GradientTape() as tape:
            loss = ws.mean((polynomial(weights, x) - y) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        losses.append(loss.item())
    return losses


def main(options: argparse.Namespace) -> None:
    """Fit both curves, and write regression.h5 and regression.png."""
    truths = {"line": {"b": 3.0, "c": 0.217}, "parabola": {"a": 0.5, "b": 0.5, "c": 2.0}}
    optimizers = {
        "line": ws.optimizers.Adam(learning_rate=0.1),
        "parabola": ws.optimizers.SGD(learning_rate=0.1),
    }
    random = ws.random.default_rng(options.seed)
    x = ws.linspace(-2.0, 2.0, SAMPLES)

    data, models, losses = {}, {}, {}
    for name, truth in truths.items():
        data[name] = polynomial(truth, x) + random.normal(scale=NOISE, size=SAMPLES)
        models[name] = {key: ws.Variable(0.0, name=key) for key in truth}
        losses[name] = train(models[name], optimizers[name], x, data[name])

    weights_path, picture_path = options.out / "regression.h5", options.out / "regression.png"
    ws.mpi.on_first(ws.save, weights_path, models)
    loaded = ws.load(weights_path)

    if ws.mpi.rank():  # one rank draws
        return
    with ws.plot.figure(picture_path, size=(12, 3.8)) as figure:
        *fit_axes, loss_ax = figure.subplots(1, 3)
        for ax, (name, weights) in zip(fit_axes, loaded.items(), strict=True):
            found = ", ".join(f"{key} = {weight.item():.3f}" for key, weight in weights.items())
            method = type(optimizers[name]).__name__
            print(
                f"{name} by {method}: {found}  (true: {', '.join(map(str, truths[name].values()))})"
            )
            (curve,) = loss_ax.semilogy(losses[name], label=f"{name}, {method}")
            ax.plot(x.numpy(), data[name].numpy(), ".", color="0.7", label="data")
            ax.plot(x.numpy(), polynomial(weights, x).numpy(), color=curve.get_color(), label="fit")
            ax.set(title=found, xlabel="x", ylabel="y")
            ax.legend()
        loss_ax.set(title="Training", xlabel="step", ylabel="mean squared error")
        loss_ax.legend()
    print(f"Wrote {weights_path} and {picture_path}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
