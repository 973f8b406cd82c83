"""Runs a workload's contestants one after another, and compares their answers."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from contestants import CONTESTANTS
from environments import InstallError, interpreter
from workloads import Workload, shrunk

WORKER = Path(__file__).with_name("worker.py")
TIMEOUT_SECONDS = 600
NEW_PROCESSES = 5


class WorkerError(Exception):
    pass


@dataclass(frozen=True)
class Runner:
    threads: int
    quick: bool = False
    warm_cache: bool = False

    def run(self, workload: Workload, names: list[str]) -> dict:
        parameters = shrunk(workload.parameters) if self.quick else workload.parameters
        entries, answers = {}, {}
        for name in names:
            entries[name], answer = self._best(name, workload, parameters)
            if answer is not None:
                answers[name] = answer
        if "wavesim" in answers:
            for name in answers.keys() - {"wavesim"}:
                entries[name]["distance"] = distance(answers[name], answers["wavesim"])
        return {
            "parameters": parameters,
            "threads": self.threads,
            "quick": self.quick,
            "entries": entries,
        }

    def _best(self, name: str, workload: Workload, parameters: dict):
        """The measurements and the answer from a contestant's fastest settings."""
        contestant, best, answer, tried = CONTESTANTS[name], None, None, []
        for settings in contestant.settings(workload.task):
            order = {
                "library": contestant.library,
                "problem": workload.problem,
                "task": workload.task,
                "parameters": parameters,
                "settings": {key: value for key, value in settings.items() if key != "threads"},
                "threads": settings.get("threads", self.threads),
                "quick": self.quick,
                "compiles": contestant.compiles,
                "once": workload.new_process,
                "to_beat": best and best["seconds"],
            }
            try:
                entry, its_answer = self._measure(order)
            except (InstallError, WorkerError) as error:
                print(error, file=sys.stderr)
                tried.append({"settings": settings, "error": str(error).strip().splitlines()[-1]})
            else:
                tried.append({"settings": settings, "seconds": entry["seconds"]})
                if best is None or entry["seconds"] < best["seconds"]:
                    best, answer = entry | {"settings": settings}, its_answer
            print(f"  {contestant.title}: {tried[-1]}", file=sys.stderr)
        return (best or {"error": tried[-1]["error"]}) | {"tried": tried}, answer

    def _measure(self, order: dict) -> tuple[dict, np.ndarray]:
        with tempfile.TemporaryDirectory(prefix="wavesim-bench-") as folder:
            entry = self._launch(order, folder)
            if order["once"]:
                again = [self._launch(order, folder) for _ in range(NEW_PROCESSES)]
                entry["runs"] = [launch["since_launch"] for launch in again]
            answer = np.load(Path(folder, "answer.npy"))
        check(answer)
        del entry["since_launch"]
        if self.warm_cache:
            del entry["first_call"]
        return entry | {"seconds": statistics.median(entry["runs"])}, answer

    def _launch(self, order: dict, folder: str) -> dict:
        command = [interpreter(order["library"]), WORKER, folder, json.dumps(order)]
        variables = os.environ | {"OMP_NUM_THREADS": str(order["threads"])}
        if not self.warm_cache:  # Devito keeps its kernels under TMPDIR, and the others keep none.
            variables |= {"WAVESIM_CACHE": folder, "TMPDIR": folder}
        start = time.time()
        try:
            done = subprocess.run(
                command, env=variables, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise WorkerError(f"No answer in {TIMEOUT_SECONDS} s.") from None
        if done.returncode < 0:
            raise WorkerError(f"{done.stderr}\nKilled by signal {-done.returncode}.")
        if done.returncode:
            raise WorkerError(done.stderr.strip() or f"Exit status {done.returncode}.")
        entry = json.loads(Path(folder, "measured.json").read_text())
        entry["since_launch"] = entry.pop("answered_at") - start
        return entry


def check(answer: np.ndarray) -> None:
    if not (np.isfinite(answer).all() and answer.any()):
        raise WorkerError("The answer is not finite, or is all zeros.")


def distance(answer: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 distance, which is infinite between different shapes or precisions."""
    if (answer.shape, answer.dtype) != (reference.shape, reference.dtype):
        return float("inf")
    reference = reference.astype(np.float64)
    return float(np.linalg.norm(answer - reference) / np.linalg.norm(reference))
