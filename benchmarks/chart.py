"""The results as a picture: wavesim's speed against the fastest peer on each workload."""

from pathlib import Path

from contestants import CONTESTANTS
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from report import describe, is_sound
from targets import Faster, fastest_peer
from workloads import Workload

FASTER, SLOWER, INK = "#2a7ab9", "#d1603d", "#222222"


def draw(workloads: dict[str, Workload], results: dict[str, dict], path: Path) -> None:
    races = {
        name: result
        for name, result in results.items()
        if "wavesim" in result["entries"]
        and fastest_peer(result)
        and is_sound(workloads[name], result)
    }
    if not races:
        raise ValueError("There is nothing to draw: no workload has wavesim agreeing with a peer.")
    figure = Figure(figsize=(11, 1.4 + 0.3 * len(races)), dpi=130, layout="constrained")
    axes, ratios, rivals = figure.subplots(), [], []
    for row, (name, result) in enumerate(races.items()):
        rival = fastest_peer(result)
        ratio = result["entries"][rival]["seconds"] / result["entries"]["wavesim"]["seconds"]
        ratios.append(ratio)
        rivals.append(f"{ratio:.2f}x {CONTESTANTS[rival].title}")
        axes.barh(row, ratio - 1, left=1, height=0.66, color=FASTER if ratio >= 1 else SLOWER)
        for target in workloads[name].targets:
            if isinstance(target, Faster) and target.than is None:
                axes.vlines(target.times, row - 0.42, row + 0.42, color=INK, linewidth=2)
    rows = range(len(races))
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(*ratios, 1) / 1.2, max(*ratios, 4) * 1.2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("The fastest peer's time divided by wavesim's")
    axes.set_ylim(len(races) - 0.4, -0.6)
    axes.set_yticks(rows, [describe(workloads[name], result) for name, result in races.items()])
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(rows, rivals)
    for side in (axes, beside):
        side.tick_params(axis="y", length=0)
        side.spines[:].set_visible(False)
    axes.grid(axis="x", color="#e3e3e3")
    axes.set_axisbelow(True)
    key = [
        Patch(color=FASTER, label="wavesim is faster"),
        Patch(color=SLOWER, label="wavesim is slower"),
        Line2D([], [], color=INK, marker="|", ms=12, mew=2, linestyle="", label="target"),
    ]
    figure.legend(handles=key, loc="outside upper center", ncols=len(key), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
