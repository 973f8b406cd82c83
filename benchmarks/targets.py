"""The kinds of target. Each judges one workload's measurements, and may look at another's."""

from dataclasses import dataclass

from contestants import CONTESTANTS

MIB = 2**20

Verdict = tuple[str, bool]
"""What was found, and whether it meets the target."""


def finished(result: dict) -> dict[str, dict]:
    """The measurements of the contestants that gave an answer."""
    return {name: entry for name, entry in result["entries"].items() if "error" not in entry}


def fastest_peer(result: dict) -> str | None:
    peers = {name: entry for name, entry in finished(result).items() if name != "wavesim"}
    return min(peers, key=lambda name: peers[name]["seconds"], default=None)


class Target:
    """`judge` raises `KeyError` if a measurement that it needs was not made."""

    baseline: str | None = None  # Another workload that must run too.

    def judge(self, result: dict, results: dict[str, dict]) -> Verdict:
        raise NotImplementedError


@dataclass(frozen=True)
class Faster(Target):
    times: float
    than: str | None = None

    def __str__(self) -> str:
        rival = CONTESTANTS[self.than].title if self.than else "the fastest peer"
        return f"{self.times:g}x {rival}"

    def judge(self, result, results):
        entries = finished(result)
        ratio = (
            entries[self.than or fastest_peer(result)]["seconds"] / entries["wavesim"]["seconds"]
        )
        return f"{ratio:.2f}x", ratio >= self.times


@dataclass(frozen=True)
class Leaner(Target):
    times: int

    def __str__(self) -> str:
        return f"1/{self.times} of the fastest peer's memory"

    def judge(self, result, results):
        entries = finished(result)
        share = entries["wavesim"]["peak_bytes"] / entries[fastest_peer(result)]["peak_bytes"]
        return f"{share:.0%}", share * self.times <= 1


@dataclass(frozen=True)
class Under(Target):
    seconds: float

    def __str__(self) -> str:
        return f"under {self.seconds:g} s"

    def judge(self, result, results):
        seconds = finished(result)["wavesim"]["seconds"]
        return f"{seconds:.2f} s", seconds < self.seconds


@dataclass(frozen=True)
class StepUnder(Target):
    microseconds: float

    def __str__(self) -> str:
        return f"under {self.microseconds:g} µs a call"

    def judge(self, result, results):
        each = 1e6 * finished(result)["wavesim"]["seconds"] / result["parameters"]["steps"]
        return f"{each:.1f} µs", each < self.microseconds


@dataclass(frozen=True)
class CompilesUnder(Target):
    seconds: float

    def __str__(self) -> str:
        return f"first call under {self.seconds:g} s"

    def judge(self, result, results):
        seconds = finished(result)["wavesim"]["first_call"]
        return f"{seconds:.1f} s", seconds < self.seconds


@dataclass(frozen=True)
class CostsAtMost(Target):
    times: float
    baseline: str

    def __str__(self) -> str:
        return f"at most {self.times:g}x the time of {self.baseline}"

    def judge(self, result, results):
        own, other = (finished(r)["wavesim"]["seconds"] for r in (result, results[self.baseline]))
        return f"{own / other:.2f}x", own <= self.times * other


@dataclass(frozen=True)
class AddsAtMost(Target):
    mebibytes: int
    baseline: str

    def __str__(self) -> str:
        return f"at most {self.mebibytes} MiB more than {self.baseline}"

    def judge(self, result, results):
        own, other = (finished(r)["wavesim"] for r in (result, results[self.baseline]))
        added = (own["peak_bytes"] - other["peak_bytes"]) / MIB
        return f"{added:.0f} MiB", added <= self.mebibytes
