"""Time wavesim beside its peers on a GPU, check that their answers agree, and print the tables.

It installs nothing: this Python needs CuPy, and JAX, PyTorch and Deepwave for the peers.
The exit status is 1 if a contestant fails or disagrees. A missed target does not change it.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import gpu_report
import gpu_worker
from gpu_runner import Process, best
from report import is_sound
from selection import allowed_by, select
from workloads import gpu_catalogue, shrunk

ORDER = ("wavesim", "deepwave", "torch", "jax")


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, ", ".join(gpu_catalogue())
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"names, prefixes or globs of: {names}")
    add("--only", metavar="A,B", help=f"run only these of: {', '.join(ORDER)}")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu checks the comparison")
    add("--quick", action="store_true", help="shrink every workload, to check the answers")
    add("--timeout", type=float, default=90, metavar="SECONDS", help="for one set of settings")
    add("--json", type=Path, metavar="FILE", help="write the results here, as they come")
    return parser


def compare(options: argparse.Namespace, process: Process, folder: Path) -> int:
    workloads, allowed, results = gpu_catalogue(), allowed_by(options.only), {}
    for name in select(workloads, options.workloads):
        parameters = workloads[name].parameters
        parameters = shrunk(parameters) if options.quick else parameters
        results[name] = {"parameters": parameters, "quick": options.quick, "entries": {}}
    try:
        survey = process.call(gpu_worker.survey, options.device)
    except (ImportError, RuntimeError) as error:
        raise OSError(f"CuPy cannot use a GPU here: {error}") from None
    print(gpu_report.heading(survey), flush=True)
    for who in (who for who in ORDER if who in allowed):
        for name, result in results.items():
            if who not in ("wavesim", *workloads[name].peers):
                continue
            order = {"parameters": result["parameters"], "device": options.device}
            result["entries"][who] = best(process, who, name, workloads[name], order, folder)
            if options.json:
                options.json.parent.mkdir(parents=True, exist_ok=True)
                options.json.write_text(json.dumps(survey | {"results": results}, indent=1) + "\n")
        process.close()
    print(f"\n{gpu_report.markdown(workloads, results, survey)}", flush=True)
    return int(not all(is_sound(workloads[name], results[name]) for name in results))


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    parser = command_line()
    options = parser.parse_args()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="wavesim-bench-") as folder,
            contextlib.closing(Process(options.timeout)) as process,
        ):
            sys.exit(compare(options, process, Path(folder)))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
