"""Times one contestant's settings on a GPU, in a process that serves all of its workloads."""

import contextlib
import functools
import importlib
import json
import statistics
import sys
import time

import numpy as np
import problems
from gpu_card import card_of
from runner import check
from worker import repeat

ENOUGH_SECONDS = 0.2


def survey(device: str) -> dict:
    card = card_of(device)
    return {"card": card.name(), "bandwidth": card.bandwidth()}


@functools.lru_cache(maxsize=1)
def _problem(name: str, parameters: str):
    return getattr(problems, name)(**json.loads(parameters))


def measure(order: dict) -> dict:
    """The answer is saved in `order["answer"]` if these settings are the fastest so far."""
    entry, device = importlib.import_module(f"entries.with_{order['library']}"), order["device"]
    problem, card = _problem(order["problem"], json.dumps(order["parameters"])), card_of(device)
    scope, make = contextlib.nullcontext(), getattr(entry, order["task"])
    if hasattr(entry, "on_device"):
        scope = entry.on_device(device)
    else:
        make = functools.partial(make, device=device)

    def run():
        answer = job.run()
        card.wait()
        return answer

    card.release()
    with scope:
        used, start = card.used_bytes(), time.perf_counter()
        job = make(problem, **order["settings"])
        job.reset()
        run()
        first_call, used = time.perf_counter() - start, card.used_bytes() - used
        runs = repeat(job._replace(run=run), ENOUGH_SECONDS, order["to_beat"])
        seconds = statistics.median(runs)
        if seconds < (order["to_beat"] or np.inf):
            job.reset()
            answer = run()  # A late run's, in case a replayed graph differs from the first call.
            answer = np.asarray(answer.cpu() if hasattr(answer, "cpu") else answer)
            check(answer)
            np.save(order["answer"], answer)
    return {
        "seconds": seconds,
        "runs": runs,
        "first_call": first_call,
        "peak_bytes": job.device_bytes or used,
        "version": sys.modules[order["library"]].__version__,
    }
