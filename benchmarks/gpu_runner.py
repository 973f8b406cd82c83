"""Runs one contestant through its workloads on a GPU, and compares its answers with wavesim's."""

import multiprocessing
import os
import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gpu_worker
import numpy as np
from contestants import CONTESTANTS
from gpu_settings import settings
from report import settings_of
from runner import distance
from workloads import Workload


class Process:
    """A process to call functions in. A failure replaces it, as CUDA's errors are permanent."""

    def __init__(self, timeout: float):
        self.timeout, self.pool = timeout, None

    def call(self, function, *arguments):
        if self.pool is None:
            self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self.pid = self.pool.submit(os.getpid).result()
        future = self.pool.submit(function, *arguments)
        try:
            return future.result(self.timeout)
        except Exception:
            late = not future.done()
            if late:
                os.kill(self.pid, signal.SIGKILL)
            self.close()
            if late:
                raise TimeoutError(f"No answer in {self.timeout:g} s.") from None
            raise

    def close(self) -> None:
        if self.pool:
            self.pool.shutdown()
            self.pool = None


def best(process: Process, who: str, name: str, workload: Workload, order: dict, folder: Path):
    """The measurements from a contestant's fastest settings. wavesim must have gone first."""
    contestant, fastest, tried = CONTESTANTS[who], {}, []
    answer, reference = (folder / f"{name}-{each}.npy" for each in (who, "wavesim"))
    order |= {"library": contestant.library, "problem": workload.problem, "task": workload.task}
    for each in settings(name, who):
        label = f"{name}, {contestant.title}{settings_of({'settings': each}, ' with ')}"
        attempt = order | {"settings": each, "to_beat": fastest.get("seconds"), "answer": answer}
        try:
            entry = process.call(gpu_worker.measure, attempt) | {"settings": each}
        except Exception as error:
            print(f"{label}: failed\n{error.__cause__ or error}", flush=True)
            summary = traceback.format_exception_only(error)[0].splitlines()[0]
            tried.append({"settings": each, "error": summary})
            continue
        seconds = entry["seconds"]
        print(f"{label}: {1e3 * seconds:.2f} ms, first {entry['first_call']:.1f} s", flush=True)
        tried.append({"settings": each, "seconds": seconds})
        if seconds < fastest.get("seconds", np.inf):
            fastest = entry
    if fastest and who != "wavesim" and reference.exists():
        fastest["distance"] = distance(np.load(answer), np.load(reference))
        print(f"{name}, {contestant.title}: {fastest['distance']:.0e} from wavesim", flush=True)
    return (fastest or {"error": tried[-1]["error"]}) | {"tried": tried}
