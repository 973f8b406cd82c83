"""The workloads and the contestants that a command line asks for."""

import fnmatch

from contestants import CONTESTANTS
from workloads import Workload


def select(workloads: dict[str, Workload], patterns: list[str]) -> list[str]:
    """The names that match, with those of the workloads that their targets refer to."""
    chosen = set()
    for pattern in patterns or ["*"]:
        matches = fnmatch.filter(workloads, pattern) or fnmatch.filter(workloads, f"{pattern}*")
        if not matches:
            raise ValueError(f"No workload matches {pattern!r}. There are: {', '.join(workloads)}.")
        chosen.update(matches)
    chosen |= {target.baseline for name in chosen for target in workloads[name].targets}
    return [name for name in workloads if name in chosen]


def allowed_by(only: str | None) -> list[str]:
    allowed = only.split(",") if only else list(CONTESTANTS)
    if unknown := set(allowed) - set(CONTESTANTS):
        raise ValueError(f"No contestant is named {', '.join(unknown)}. See --help.")
    return allowed
