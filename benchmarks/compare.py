"""Time wavesim beside its peers, check that their answers agree, and print the tables.

The exit status is 1 if a contestant fails or disagrees. A missed target does not change it.
"""

import argparse
import contextlib
import json
import os
import platform
import random
import sys
from pathlib import Path

import report
from contestants import CONTESTANTS
from runner import Runner
from selection import allowed_by, select
from workloads import Workload, catalogue

from wavesim.settings import usable_cores


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="a name, a prefix or a glob; default all")
    add("--list", action="store_true", help="list the workloads and stop")
    add("--only", metavar="A,B", help=f"run only these of: {', '.join(CONTESTANTS)}")
    add("--threads", type=int, default=usable_cores(), help="for everyone; default every core")
    add("--quick", action="store_true", help="shrink every workload, to check the answers")
    add("--warm-cache", action="store_true", help="reuse compiled kernels; time no first calls")
    add("--seed", type=int, default=random.randrange(10**6), help="draws the random sizes")
    add("--json", type=Path, metavar="FILE", help="merge the results into this file, by workload")
    add("--from-json", type=Path, metavar="FILE", help="report these results, and run nothing")
    add("--chart", type=Path, metavar="PNG", help="draw the results")
    return parser


def machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        line = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0]
        processor = line.partition(":")[2].strip()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{processor} ({usable_cores()} cores, {memory:.0f} GiB, {platform.system()})"


def measure(workloads: dict[str, Workload], options: argparse.Namespace) -> dict[str, dict]:
    allowed = allowed_by(options.only)
    if options.threads < 1:
        raise ValueError("--threads must be 1 or more.")
    runner, results = Runner(options.threads, options.quick, options.warm_cache), {}
    saved = read(options.json) if options.json and options.json.exists() else {}
    for name, workload in workloads.items():
        if names := [who for who in ("wavesim", *workload.peers) if who in allowed]:
            print(name, file=sys.stderr)
            results[name] = runner.run(workload, names)
            results[name] |= {"seed": options.seed, "machine": machine()}
            if options.json:  # After each workload, so that an interrupted run keeps its results.
                options.json.parent.mkdir(parents=True, exist_ok=True)
                options.json.write_text(json.dumps(saved | results, indent=1) + "\n")
    return results


def read(path: Path) -> dict[str, dict]:
    try:
        return json.loads(path.read_text())
    except ValueError as error:
        raise ValueError(f"{path} does not hold JSON: {error}") from None


def compare(options: argparse.Namespace) -> int:
    everything = catalogue(options.seed)
    workloads = {name: everything[name] for name in select(everything, options.workloads)}
    if options.list:
        for name, workload in workloads.items():
            print(f"{name:26}{report.describe(workload, {'parameters': workload.parameters})}")
        return 0
    if options.from_json:
        saved = read(options.from_json)
        results = {name: saved[name] for name in workloads if name in saved}
    else:
        results = measure(workloads, options)
    print(report.markdown(workloads, results))
    if options.chart:
        import chart  # Matplotlib is slow to load.

        chart.draw(workloads, results, options.chart)
    return int(not all(report.is_sound(workloads[name], results[name]) for name in results))


if __name__ == "__main__":
    parser = command_line()
    try:
        sys.exit(compare(parser.parse_args()))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
