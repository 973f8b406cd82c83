"""The results from a GPU as Markdown."""

import math

import problems
from contestants import CONTESTANTS
from report import describe, disagreeing, settings_of, table, verdict, versions
from targets import MIB, fastest_peer
from workloads import Workload

BYTES_PER_UPDATE = 16
GRADIENT_PASSES = 3
MODEL = (
    f"The share of the bandwidth counts {BYTES_PER_UPDATE} B per cell and step, layers included, "
    f"and {GRADIENT_PASSES} times that for a gradient. Whatever stays in a cache, or takes "
    "several steps in one pass, can exceed 100%."
)


def modelled_bytes(workload: Workload, parameters: dict) -> int:
    layer = getattr(getattr(problems, workload.problem), "cells", 0)
    cells = parameters.get("shots", 1) * math.prod(n + 2 * layer for n in parameters["shape"])
    passes = GRADIENT_PASSES if workload.task.endswith("_gradient") else 1
    return BYTES_PER_UPDATE * cells * parameters["steps"] * passes


def heading(survey: dict) -> str:
    copies = f", which copies {survey['bandwidth'] / 1e9:.0f} GB/s" if survey["bandwidth"] else ""
    return f"Measured on {survey['card']}{copies}."


def markdown(workloads: dict[str, Workload], results: dict[str, dict], survey: dict) -> str:
    times, verdicts = [], []
    for name, result in results.items():
        workload, label = workloads[name], f"`{name}`"
        for who in result["entries"]:
            figures = _figures(workload, result, who, survey["bandwidth"])
            times.append([label, CONTESTANTS[who].title, *figures])
            label = ""
        label = f"`{name}`: {describe(workload, result)}"
        verdicts += [
            [label, str(t), *verdict(t, workload, result, results)] for t in workload.targets
        ]
    columns = ["Workload", "Contestant", "Median ms", "µs a step", "Speed / fastest peer"]
    columns += ["Bandwidth", "First call s", "Device MiB", "Distance", "Best settings"]
    notes = [heading(survey), MODEL, *(workloads[name].differs for name in results)]
    notes.append("A first call compiles only what its library has not cached.")
    notes.append(versions(results))
    return "\n\n".join(
        [
            table(columns, times),
            table(["Workload", "Target", "Measured", "Verdict"], verdicts),
            "\n".join(f"- {note}" for note in dict.fromkeys(notes) if note),
        ]
    )


def _figures(workload: Workload, result: dict, who: str, bandwidth: float | None) -> list[str]:
    entry, rival, parameters = result["entries"][who], fastest_peer(result), result["parameters"]
    if "error" in entry:
        return ["**failed**", *[""] * 6, entry["error"]]
    seconds = entry["seconds"]
    distance = f"{entry['distance']:.0e}" if "distance" in entry else ""
    return [
        f"{1e3 * seconds:.2f}",
        f"{1e6 * seconds / parameters['steps']:.2f}",
        f"{result['entries'][rival]['seconds'] / seconds:.2f}x" if rival else "",
        f"{modelled_bytes(workload, parameters) / seconds / bandwidth:.0%}" if bandwidth else "",
        f"{entry['first_call']:.1f}",
        f"{entry['peak_bytes'] / MIB:.0f}" if entry["peak_bytes"] else "",
        distance + " **disagrees**" * (who in disagreeing(workload, result)),
        settings_of(entry),
    ]
