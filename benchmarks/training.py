"""Training steps against PyTorch's eager ones: `python benchmarks/training.py`.

Both sides start from the same float32 weights and must reach the same loss. PyTorch gets its best
time over its optimiser's implementations, with one thread and with all of them.
"""

import itertools
import os
import time

import numpy as np
import torch

import wavesim as ws

RANDOM = np.random.default_rng(0)
ROUNDS, STEPS, CHECKED_STEPS = 7, 200, 20


class Regression:
    """A line through 100 points, by plain gradient descent."""

    optimizer, rate = "SGD", 0.05
    x = RANDOM.normal(size=100).astype(np.float32)
    y = 3 * x + 2 + RANDOM.normal(0, 0.1, 100).astype(np.float32)

    def ours(self):
        w, b = ws.Variable(np.float32(0)), ws.Variable(np.float32(0))
        return (lambda x, y: ws.mean((w * x + b - y) ** 2)), [w, b]

    def theirs(self):
        w, b = torch.zeros((), requires_grad=True), torch.zeros((), requires_grad=True)
        return (lambda x, y: torch.nn.functional.mse_loss(w * x + b, y)), [w, b]


class Network:
    """A classifier of sizes 32, 64, 64 and 10 on batches of 64, by Adam."""

    optimizer, rate = "Adam", 0.001
    x, y = RANDOM.normal(size=(64, 32)).astype(np.float32), RANDOM.integers(10, size=64)

    def model(self):
        ws.random.seed(0)
        hidden = [ws.nn.Dense(64, "relu"), ws.nn.Dense(64, "relu")]
        return ws.nn.Sequential([ws.nn.Input((32,)), *hidden, ws.nn.Dense(10)])

    def ours(self):
        model, loss = self.model(), ws.nn.losses.SparseCategoricalCrossentropy(from_logits=True)
        return (lambda x, y: loss(y, model(x))), model.trainable_variables

    def theirs(self):
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        model = torch.nn.Sequential(linear(32, 64), relu(), linear(64, 64), relu(), linear(64, 10))
        for parameter, value in zip(model.parameters(), self.model().get_weights(), strict=True):
            parameter.data = torch.tensor(value.T.copy())
        return (lambda x, y: torch.nn.functional.cross_entropy(model(x), y)), [*model.parameters()]


def our_step(problem, compile):
    loss_of, weights = problem.ours()
    optimizer = getattr(ws.optimizers, problem.optimizer)(problem.rate)
    x, y = ws.asarray(problem.x), ws.asarray(problem.y)

    @compile
    def step(x, y):
        with ws.GradientTape() as tape:
            loss = loss_of(x, y)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    return lambda: step(x, y)


def their_step(problem, options):
    loss_of, weights = problem.theirs()
    optimizer = getattr(torch.optim, problem.optimizer)(weights, problem.rate, **options)
    x, y = torch.tensor(problem.x), torch.tensor(problem.y)

    def step():
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def measured(step):
    """The best time of a step in microseconds, and the loss after the first few steps."""
    loss = [step().item() for _ in range(CHECKED_STEPS)][-1]
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        times.append(1e6 * (time.perf_counter() - start) / STEPS)
    return min(times), loss


def compare(problem, targets):
    runs = []
    settings = [{}, {"foreach": True}, {"fused": True}]
    for threads, options in itertools.product({1, os.cpu_count()}, settings):
        torch.set_num_threads(threads)
        runs.append(measured(their_step(problem, options)))
    theirs, expected = min(runs)
    print(f"{problem.__doc__}\n  PyTorch   {theirs:8.1f} µs")
    for mode, compile in (("eager", lambda step: step), ("compiled", ws.function)):
        ours, loss = measured(our_step(problem, compile))
        np.testing.assert_allclose(loss, expected, rtol=1e-3)
        verdict = ""
        if mode in targets:
            met = "met" if theirs / ours >= targets[mode] else "MISSED"
            verdict = f"  (target {targets[mode]}x: {met})"
        print(f"  {mode:9} {ours:8.1f} µs  {theirs / ours:5.2f}x{verdict}")


if __name__ == "__main__":
    compare(Regression(), {"eager": 1, "compiled": 5})
    compare(Network(), {"compiled": 1})
