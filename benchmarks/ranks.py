"""Time two MPI ranks beside one process, and work out from that what more ranks would give.

Run it with no launcher, on two idle cores. It needs the `mpi` extra and an mpiexec.
"""

import json
import math
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import solvers as pde
from wavesim.mpi.blocks import Blocks

SIDE, ROUNDS, RADIUS = 6000, 3, 2
# The least speed of two single-threaded ranks, over that of one process with so many threads.
TARGETS = {"shots": (1, 1.8), "wave": (2, 0.85), "own": (2, 0.85), "gradient": (2, 0.85)}
# Assumed of a cluster: seconds for a message, and bytes a second for each rank.
LATENCY, BANDWIDTH = 5e-6, 2e8


def records(grid, speed, position, steps, start=None):
    source = pde.PointSource(position, pde.Ricker(0.05))
    probes = pde.Probes("u", at=[(x, 10.0) for x in range(0, grid.shape[0], 20)])
    wave = pde.Wave(grid, speed=speed, sources=source, max_speed=1.3)
    return pde.Simulation(wave, dt=0.3, record={"u": probes}).run(start, steps=steps).records["u"]


def medium(shape, boundary):
    grid = pde.Grid(shape, order=2 * RADIUS, dtype=ws.float32, boundary=boundary)
    return grid, grid.field(lambda x, y: 1 + 0.2 * np.sin(x / 50) * np.cos(y / 70))


def shots():
    grid, speed = medium((600, 220), pde.Absorbing(20))
    positions = np.stack([np.linspace(50, 550, 8), np.full(8, 5.0)], axis=1)
    gradient = ws.grad(
        lambda c: ws.sum(ws.map(lambda at: records(grid, c, at, 1000), positions) ** 2)
    )
    return lambda: gradient(speed)


def wave():
    grid, speed = medium((SIDE, SIDE), pde.Absorbing(20))
    return lambda: records(grid, speed, (SIDE / 2, 20.0), 512, {"u": speed})


def gradient():
    grid, speed = medium((SIDE // 2, SIDE), pde.Absorbing(20))
    slope = ws.grad(lambda c: ws.sum(records(grid, c, (SIDE / 4, 20.0), 256, {"u": speed}) ** 2))
    return lambda: slope(speed)


def own():
    grid, start = medium((SIDE, SIDE), "periodic")
    equation = pde.Equation(grid, lambda t, s: {"u": 0.1 * grid.laplacian(s["u"]) - s["u"] ** 3})
    simulation = pde.Simulation(equation, dt=0.1, check_stability=False)
    return lambda: simulation.run({"u": start}, steps=128)


def measure(name: str, threads: int) -> dict:
    idle, run, sent, depths = peak(), globals()[name](), [0], [0]
    with ws.options(threads=threads):
        run()
        if ws.mpi.size() > 1:
            watch(sent, depths)
        began = time.perf_counter()
        run()
        seconds = time.perf_counter() - began
    figures = {"seconds": seconds, "bytes": peak() - idle, "sent": sum(sent), "depth": max(depths)}
    return {key: ws.mpi.largest(value) for key, value in figures.items()}


def peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def watch(sent: list[int], depths: list[int]) -> None:
    exchange, block = ws.world.current.exchange, Blocks.__call__

    def counted(messages, received):
        sent.extend(array.nbytes for _, array in messages)
        exchange(messages, received)

    ws.world.current.exchange = counted
    Blocks.__call__ = lambda self, *given: depths.append(self.depth) or block(self, *given)


def launched(ranks: int, name: str, threads: int) -> dict:
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    command = [launcher, "-n", str(ranks), sys.executable, __file__, name, str(threads)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def modelled(cell_time: float, side: int, ranks: int) -> float:
    """The efficiency of `wave` on a square grid, at the best number of steps between exchanges."""
    rows = side / ranks

    def step_time(depth: int) -> float:
        halo = 2 * RADIUS * depth
        talking = 2 * 4 * halo * side / BANDWIDTH + 4 * math.log2(ranks) * LATENCY + 1e-3
        return (rows + halo + 1.5 * rows / depth) * side * cell_time + talking / depth

    return rows * side * cell_time / min(step_time(2**k) for k in range(8))


def main() -> None:
    print("| Workload | One process | Two ranks | Speed | Target | Memory of a rank | Sent |")
    print("|---|---|---|---|---|---|---|")
    times = {}
    for name, (threads, target) in TARGETS.items():
        pairs = [(launched(1, name, threads), launched(2, name, 1)) for _ in range(ROUNDS)]
        one, two = (
            {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            for runs in zip(*pairs, strict=True)
        )
        times[name] = two["seconds"]
        print(
            f"| {name}, {threads} thread(s) | {one['seconds']:.2f} s | {two['seconds']:.2f} s "
            f"| {one['seconds'] / two['seconds']:.2f}x | {target}x "
            f"| {two['bytes'] / one['bytes']:.0%} of {one['bytes'] / 2**20:.0f} MiB "
            f"| {two['sent'] / 2**20:.1f} MiB, every {two['depth']} steps |",
            flush=True,
        )
    cell_time = times["wave"] / (512 * (SIDE + 40) ** 2 / 2)
    print(f"\nA model, from {1e9 * cell_time:.2f} ns for a cell and step:\n")
    for side in (20_000, 100_000, 300_000):
        shares = [
            f"{ranks} ranks {modelled(cell_time, side, ranks):.0%}" for ranks in (10, 100, 1000)
        ]
        print(f"{side:,} cells square: {', '.join(shares)}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        main()
    elif (figures := measure(sys.argv[1], int(sys.argv[2]))) and ws.mpi.rank() == 0:
        print(json.dumps(figures))
