"""Times one contestant on one workload. Runs in a process of its own, in the peer's environment."""

import contextlib
import importlib
import json
import os
import resource
import sys
import time
from pathlib import Path

ENOUGH_SECONDS = 1.5
MOST_RUNS = 25
SLOW_SECONDS = 4.0  # Noise averages out within a run this long, so one is enough.
HOPELESS = 1.5  # Settings this much slower than the best so far are not repeated.


def peak_bytes():
    # Linux's ru_maxrss starts from the parent's size, and VmHWM does not.
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def timed(job):
    job.reset()
    start = time.perf_counter()
    job.run()
    return time.perf_counter() - start


def repeat(job, enough_seconds, to_beat):
    runs = [timed(job)]
    if runs[0] > SLOW_SECONDS:
        return runs
    while len(runs) < 3 or (sum(runs) < enough_seconds and len(runs) < MOST_RUNS):
        runs.append(timed(job))
        if to_beat and min(runs) > HOPELESS * to_beat:
            break
    return runs


def measure(order, folder):
    import numpy as np  # Only once the cores are chosen, as libraries size their pools on import.
    import problems

    entry = importlib.import_module(f"entries.with_{order['library']}")
    problem = getattr(problems, order["problem"])(**order["parameters"])
    limit_threads = getattr(entry, "limit_threads", contextlib.nullcontext)
    with limit_threads(order["threads"]):
        start = time.perf_counter()
        job = getattr(entry, order["task"])(problem, **order["settings"])
        job.reset()
        answer = job.run()
        first_call, answered_at = time.perf_counter() - start, time.time()
        np.save(folder / "answer.npy", np.asarray(answer))
        del answer
        if order["once"] or (first_call > 2 * SLOW_SECONDS and not order["compiles"]):
            runs = [first_call]
        else:
            runs = repeat(job, 0 if order["quick"] else ENOUGH_SECONDS, order["to_beat"])
    return {
        "runs": runs,
        "first_call": first_call,
        "answered_at": answered_at,
        "peak_bytes": peak_bytes(),
        "version": sys.modules[order["library"]].__version__,
    }


if __name__ == "__main__":
    folder, order = Path(sys.argv[1]), json.loads(sys.argv[2])
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: order["threads"]])
    (folder / "measured.json").write_text(json.dumps(measure(order, folder)))
