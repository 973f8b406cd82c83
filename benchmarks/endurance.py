"""Kill runs at random moments and resume them, and measure what files cost a run.

    python benchmarks/endurance.py [kills] [scaling] [overhead]

It needs a POSIX system. The exit status is 1 if a target is missed.
"""

import argparse
import collections
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

import wavesim as ws
from wavesim import solvers as pde
from wavesim.scenarios import pond

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from resumable import CASES, bits, frames

STEPS, EVERY = 150, 4
MOST_IN_A_ROW = 3


def attempt(case: str, folder: Path, steps: int = STEPS) -> str:
    """Start or resume a run that spends most of its time writing, and give its result's hash."""
    simulation, initial = CASES[case]()
    result = simulation.resume(
        initial,
        steps=steps,
        output=pde.Snapshots(folder / "frames.h5", every=EVERY),
        checkpoint=pde.Checkpoint(folder / "restart.h5", every=7),
    )
    return bits(result)


def faults(folder: Path, reference: dict) -> list[str]:
    """What is wrong with the files that a killed run left."""
    found = []
    for path in folder.glob("*.h5"):
        try:
            if path.name.startswith("restart"):
                ws.load(path)
                continue
            if list((own := frames(path)).items()) != list(reference.items())[: len(own)]:
                found.append(f"{path.name} has a wrong frame")
            with h5py.File(path) as file:  # as another tool sees it
                for row in np.flatnonzero(np.isfinite(file["time"][:])):
                    held = [file[name][row].tobytes() for name in file.attrs["wavesim_fields"]]
                    if held != reference[file["time"][row]]:
                        found.append(f"{path.name} gives a time to a wrong frame")
        except OSError as error:
            found.append(f"{path.name} does not open: {error}")
    return found


class Trials:
    """Runs of one case that are killed a few times, and then finished and compared."""

    def __init__(self, case: str, root: Path, tally: collections.Counter) -> None:
        self.case, self.root, self.tally = case, root, tally
        simulation, initial = CASES[case]()
        self.expected = bits(simulation.run(initial, steps=STEPS))  # with no files at all
        attempt(case, root / case)
        self.reference = frames(root / case / "frames.h5")
        began = time.perf_counter()
        attempt(case, Path(tempfile.mkdtemp(dir=root)))
        self.seconds = time.perf_counter() - began

    def warm(self, chance: random.Random, number: signal.Signals, most: int) -> None:
        """Kill forked copies of this process, which has its kernels already."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        if chance.random() < 0.3:  # the run extends a finished one
            attempt(self.case, folder, STEPS // 3)
        for _ in range(most):
            child = multiprocessing.get_context("fork").Process(target=self._child, args=(folder,))
            child.start()
            child.join(chance.uniform(0, self.seconds))
            if child.exitcode is None:
                os.kill(child.pid, number)
                child.join()
            if child.exitcode == 0:
                break
            self._inspect(folder, number.name, child.exitcode in (-number, 128 + number))
        self._compare(folder, attempt(self.case, folder))

    def cold(self, chance: random.Random, most: int) -> None:
        """Kill new processes while they compile into an empty cache, and finish with that cache."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        kernels = folder / "cache" / "kernels"
        command = [sys.executable, __file__, "--attempt", self.case, str(folder)]
        environment = os.environ | {"WAVESIM_CACHE": str(kernels.parent)}

        def compiling_since(moment: float) -> bool:
            return any(x.stat().st_mtime > moment for x in kernels.glob("*/kernel.py"))

        for _ in range(most):
            began = time.time()
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child:
                while child.poll() is None and not compiling_since(began):
                    time.sleep(0.05)
                time.sleep(chance.expovariate(0.5))
                child.kill()
            if child.returncode == 0:
                break
            unsealed = [x for x in kernels.glob("*/") if not (x / "seal").exists()]
            self.tally["  of those, while compiling"] += bool(unsealed)
            self._inspect(folder, "SIGKILL", child.returncode == -signal.SIGKILL)
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        self._compare(folder, done.stdout.strip())

    def _child(self, folder: Path) -> None:
        try:
            attempt(self.case, folder)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)

    def _inspect(self, folder: Path, kind: str, left_as_told: bool) -> None:
        self.tally[kind] += 1
        self.tally["  of those, while writing a file"] += any(folder.glob(".*.tmp"))
        self._report(faults(folder, self.reference) + ["it failed by itself"] * (not left_as_told))

    def _compare(self, folder: Path, found: str) -> None:
        self.tally["runs finished and compared"] += 1
        names = sorted(path.name for path in folder.iterdir() if path.is_file())
        self._report(
            ["the result differs"] * (found != self.expected)
            + ["the frames differ"] * (frames(folder / "frames.h5") != self.reference)
            + [f"it leaves {names}"] * (names != ["frames.h5", "restart.h5"])
        )

    def _report(self, found: list[str]) -> None:
        self.tally["faults"] += len(found)
        for fault in found:
            print(f"{self.case}: {fault}")


def kills(root: Path, options: argparse.Namespace) -> bool:
    """Every file opens, no frame is wrong, and every resumed run has the unbroken run's bits."""
    names = ["SIGKILL", "  of those, while writing a file", "  of those, while compiling"]
    chance, tally = random.Random(options.seed), collections.Counter(dict.fromkeys(names, 0))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    trials = {case: Trials(case, root, tally) for case in CASES}
    while (left := options.kills // 10 - tally["SIGKILL"]) > 0:
        trials[chance.choice(["wave", "noisy"])].cold(chance, left)
    for number, count in [
        (signal.SIGKILL, options.kills),
        (signal.SIGTERM, options.kills // 10),
        (signal.SIGINT, options.kills // 10),
    ]:
        while (left := count - tally[number.name]) > 0:
            chance.choice(list(trials.values())).warm(chance, number, min(left, MOST_IN_A_ROW))
    for name, count in tally.items():
        print(f"{name:36}{count:5}")
    return not tally["faults"]


def rainy_pond(size: int) -> tuple[pde.Simulation, dict]:
    return pond.rainy_pond(np.full((size, size), pond.SPEED), seed=0)


def film(root: Path, count: int) -> tuple[float, float]:
    """The seconds and the peak MiB of a process that writes so many frames, with checkpoints."""
    simulation, initial = rainy_pond(200)
    times = []
    for _ in range(4):
        with tempfile.TemporaryDirectory(dir=root) as folder:
            output = pde.Snapshots(Path(folder, "frames.h5"), fields="u", every=10)
            checkpoint = pde.Checkpoint(Path(folder, "restart.h5"), every=500)
            began = time.perf_counter()
            simulation.run(initial, steps=10 * count, output=output, checkpoint=checkpoint)
            times.append(time.perf_counter() - began)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scaling(root: Path, options: argparse.Namespace) -> bool:
    """Ten times the frames costs ten times the time and no more memory."""
    spawn, measured = multiprocessing.get_context("spawn"), []
    for count in (10, 300, 3000):  # the first fills the kernel cache
        with ProcessPoolExecutor(1, mp_context=spawn) as fresh:
            measured.append(fresh.submit(film, root, count).result())
    (short, less), (long, more) = measured[1:]
    print(f"300 frames: {short:.2f} s, {less:.0f} MiB.  3,000 frames: {long:.2f} s, {more:.0f} MiB")
    print(f"Time x{long / short:.1f}, memory x{more / less:.2f}")
    return long / short < 11 and more / less < 1.05


def bare_write(path: Path, count: int) -> float:
    """The seconds that the system alone takes to put so many of the pond's frames on the disk."""
    frame, began = np.ones((pond.SIZE, pond.SIZE), np.float32), time.perf_counter()
    with ws.storage.atomic_path(path) as temporary, temporary.open("wb") as file:
        for _ in range(count):
            file.write(frame.data)
    return time.perf_counter() - began


def overhead(root: Path, options: argparse.Namespace) -> bool:
    """A frame each 100 steps adds under 30% to the pond."""
    simulation, initial = rainy_pond(pond.SIZE)
    output = pde.Snapshots(root / "pond.h5", fields="u", every=100)
    met = True
    for steps in (1000, 10_000):
        times = collections.defaultdict(list)
        for _ in range(8):
            for name, files in (("plain", {}), ("frames", {"output": output})):
                began = time.perf_counter()
                simulation.run(initial, steps=steps, **files)
                times[name].append(time.perf_counter() - began)
            times["bytes"].append(bare_write(root / "bytes", steps // 100 + 1))
        plain, written, bare = (min(seconds) for seconds in times.values())
        added = written / plain - 1
        print(f"{steps:6} steps: {plain:.3f} s, and {written:.3f} s with frames ({added:+.0%})")
        print(f"{'':14}a bare write and sync of as many bytes is {bare / plain:.0%} of the run")
        met &= added < 0.3
    return met


def main() -> int:
    parts = {part.__name__: part for part in (overhead, scaling, kills)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (all)")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--attempt", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.attempt:
        print(attempt(options.attempt[0], Path(options.attempt[1])))
        return 0
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    missed = False
    for name in options.parts or parts:
        print(parts[name].__doc__)
        with tempfile.TemporaryDirectory() as root:
            met = parts[name](Path(root), options)
        print("Met.\n" if met else "MISSED.\n", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
