"""The results as Markdown."""

from contestants import CONTESTANTS
from targets import MIB, Target, fastest_peer, finished
from workloads import Workload


def describe(workload: Workload, result: dict) -> str:
    parameters = result["parameters"]
    parts = [workload.title, " x ".join(map(str, parameters["shape"]))]
    if "order" in parameters:
        parts.append(f"order {parameters['order']}")
    parts.append(f"{parameters['steps']} steps")
    if parameters.get("shots", 1) > 1:
        parts.append(f"{parameters['shots']} shots")
    if parameters.get("dtype", "float32") != "float32":
        parts.append(parameters["dtype"])
    return ", ".join(parts)


def disagreeing(workload: Workload, result: dict) -> list[str]:
    entries = finished(result).items()
    return [name for name, entry in entries if entry.get("distance", 0) > workload.tolerance]


def is_sound(workload: Workload, result: dict) -> bool:
    """Whether every contestant that ran gave an answer, and the same one."""
    return finished(result).keys() == result["entries"].keys() and not disagreeing(workload, result)


def markdown(workloads: dict[str, Workload], results: dict[str, dict]) -> str:
    times, verdicts, notes = [], [], []
    for name, result in results.items():
        workload = workloads[name]
        label = f"`{name}`: {describe(workload, result)}"
        for contestant, entry in result["entries"].items():
            title = CONTESTANTS[contestant].title
            times.append([label, title, *_figures(workload, result, contestant)])
            label = ""
            failures = [attempt for attempt in entry["tried"] if "error" in attempt]
            notes += [
                f"{title} failed on `{name}`{settings_of(attempt, ' with ')}: {attempt['error']}"
                for attempt in failures
            ]
        verdicts += [
            [f"`{name}`", str(t), *verdict(t, workload, result, results)] for t in workload.targets
        ]
        if workload.differs and fastest_peer(result):
            notes.append(workload.differs)
        if "random" in name:
            notes.append(f"The size of `{name}` was drawn with `--seed {result['seed']}`.")
        notes.append(f"Measured on {result['machine']}, with {result['threads']} threads.")
        if result["quick"]:
            notes.append("`--quick` sizes check the answers. Their times mean nothing.")
    notes.append(versions(results))
    columns = ["Workload", "Contestant", "Median s", "Runs", "First call s", "Peak MiB"]
    columns += ["Speed / fastest peer", "Distance from wavesim", "Best settings"]
    tables = table(columns, times), table(["Workload", "Target", "Measured", "Verdict"], verdicts)
    return "\n\n".join([*tables, "\n".join(f"- {note}" for note in dict.fromkeys(notes))])


def versions(results: dict[str, dict]) -> str:
    found = {
        f"{CONTESTANTS[name].library} {entry['version']}"
        for result in results.values()
        for name, entry in finished(result).items()
    }
    return f"Versions: {', '.join(sorted(found)) or 'none ran'}."


def _figures(workload: Workload, result: dict, name: str) -> list[str]:
    entry, rival = result["entries"][name], fastest_peer(result)
    if "error" in entry:
        return ["**failed**", *[""] * 6]
    speed = f"{result['entries'][rival]['seconds'] / entry['seconds']:.2f}x" if rival else ""
    distance = f"{entry['distance']:.0e}" if "distance" in entry else ""
    if name in disagreeing(workload, result):
        distance += " **disagrees**"
    elif distance and workload.differs:
        distance += " (schemes differ)"
    return [
        f"{entry['seconds']:.3g}",
        str(len(entry["runs"])),
        f"{entry['first_call']:.1f}" if "first_call" in entry else "",
        f"{entry['peak_bytes'] / MIB:.0f}",
        f"**{speed}**" if speed and name == "wavesim" else speed,
        distance,
        settings_of(entry),
    ]


def settings_of(entry: dict, lead: str = "") -> str:
    text = ", ".join(f"{name}={value}" for name, value in entry["settings"].items())
    return text and lead + text


def verdict(target: Target, workload: Workload, result: dict, results: dict) -> list[str]:
    try:
        found, met = target.judge(result, results)
    except KeyError:
        return ["", "not measured"]
    if not is_sound(workload, result):
        return [found, "**void**: a contestant failed or disagrees"]
    if result["quick"]:
        return [found, "not judged"]
    return [found, "met" if met else "**missed**"]


def table(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
