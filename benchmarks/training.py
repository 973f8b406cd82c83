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
ROUNDS, STEPS, CHECKED_STEPS = 30, 50, 20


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


def microseconds(step, threads):
    torch.set_num_threads(threads)
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    return 1e6 * (time.perf_counter() - start) / STEPS


def compare(problem, targets):
    modes = {"eager": lambda step: step, "compiled": ws.function}
    entries = [(mode, our_step(problem, compile), 1) for mode, compile in modes.items()]
    settings = [{}, {"foreach": True}, {"fused": True}]
    for threads, options in itertools.product({1, os.cpu_count()}, settings):
        entries.append(("PyTorch", their_step(problem, options), threads))
    losses = [[step().item() for _ in range(CHECKED_STEPS)][-1] for _, step, _ in entries]
    np.testing.assert_allclose(losses, losses[-1], rtol=1e-3)
    best = {}
    for _ in range(ROUNDS):  # In turns, so that a busy spell slows every entry alike.
        for name, step, threads in entries:
            best[name] = min(best.get(name, np.inf), microseconds(step, threads))
    print(f"{problem.__doc__}\n  PyTorch   {best['PyTorch']:8.1f} µs")
    for mode in modes:
        ratio, verdict = best["PyTorch"] / best[mode], ""
        if mode in targets:
            met = "met" if ratio >= targets[mode] else "MISSED"
            verdict = f"  (target {targets[mode]}x: {met})"
        print(f"  {mode:9} {best[mode]:8.1f} µs  {ratio:5.2f}x{verdict}")


if __name__ == "__main__":
    compare(Regression(), {"eager": 1, "compiled": 5})
    compare(Network(), {"compiled": 1})
