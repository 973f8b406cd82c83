"""A fit's result in words."""

import math
from typing import TYPE_CHECKING

import numpy as np

from wavesim.fitting.linearization import length
from wavesim.fitting.space import label

if TYPE_CHECKING:
    from wavesim.fitting.result import FitResult

_STRONG, _INSEPARABLE = 0.5, 0.999  # Correlations.
_MOST_ROWS, _MOST_PAIRS, _MOST_NAMES = 40, 10, 6
_ENOUGH = 50  # Residuals, of which chance would hardly make one half of the loss.
_ROUNDINGS = 1e3  # Residuals within so many roundings of zero have no pattern worth a warning.


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)[1:-1]


def _listed(names: list[str]) -> str:
    shown = [printable(name) for name in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        shown.append(f"{len(names) - _MOST_NAMES} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _correlations(result: FitResult) -> np.ndarray:
    """Their strengths, but for those of networks' weights, which mean nothing one by one."""
    strengths = np.nan_to_num(np.abs(result.correlation))
    for block in result._solution.space.moving:
        if block.name in result._networks.found:
            strengths[block.part], strengths[:, block.part] = 0, 0
    return strengths


def _pairs(result: FitResult, least: float) -> list[tuple[int, int]]:
    """The pairs of values whose correlation is at least so strong, strongest first."""
    strengths = np.triu(_correlations(result), 1)
    rows, columns = np.nonzero(strengths >= least)
    order = np.argsort(-strengths[rows, columns], kind="stable")
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def _groups(linked: np.ndarray, names: list[str]) -> list[list[str]]:
    """The sets of names that are linked, directly or not. One linked to itself is a set too."""
    from scipy.sparse.csgraph import connected_components

    count, group = connected_components(linked, directed=False)
    members = [np.flatnonzero((group == k) & linked.any(axis=1)) for k in range(count)]
    return [[names[i] for i in places] for places in members if len(places)]


def _ambiguities(result: FitResult) -> list[str]:
    errors, names = result._solution.errors, result.names
    found, alone = [], []
    if errors.undetermined.any():
        sizes = np.hypot.reduce(np.hstack([errors.loose, errors.firm]), axis=1)
        rows = errors.loose / sizes[:, None] * errors.undetermined[:, None]
        for group in _groups(np.abs(rows @ rows.T) > errors.leak**2, names):
            if len(group) == 1:
                alone += group
                continue
            found.append(
                f"{_listed(group)} are unidentifiable: the data determine only a combination of "
                "them. Fix one, or fit the combination."
            )
    if alone:
        found.append(f"Unidentifiable, with no effect on the residuals: {_listed(alone)}.")
    close = _correlations(result) >= _INSEPARABLE
    np.fill_diagonal(close, False)
    if close.any():
        found += [
            f"The data can hardly tell {_listed(group)} apart: correlations pass {_INSEPARABLE}."
            for group in _groups(close, names)
        ]
    return found


def _autocorrelation(result: FitResult) -> list[str]:
    from wavesim.fitting.autocorrelation import neighbour_correlation

    data, found = result._data, [(0.0, 0)]
    # One outlier would hide the pattern of all the others.
    reach = result._robust[1] if result._robust else math.inf
    clipped = np.clip(result._residuals, -reach, reach)
    if length(result._residuals) > _ROUNDINGS * result._rounding:
        for residuals, used in zip(*map(data.split, (clipped, data.measured())), strict=True):
            found += [(neighbour_correlation(residuals, used, a), a) for a in range(used.ndim)]
    strength, axis = max(found)
    if not strength:
        return []
    return [
        f"The residuals are autocorrelated along axis {axis}, with {strength:.2f} between "
        "neighbours, so the errors are too small. Check the model, and pass "
        f"time_axis={axis} to allow for it."
    ]


def _outlier(result: FitResult) -> list[str]:
    residuals, total = result._residuals, length(result._residuals)
    place = int(np.argmax(np.abs(residuals)))
    telling = result.degrees_of_freedom >= _ENOUGH and total > _ROUNDINGS * result._rounding
    if result._robust or not telling or (share := (residuals[place] / total) ** 2) < 0.5:
        return []
    return [
        f"One residual, at {printable(result._data.place(place))}, makes {share:.0%} of the loss. "
        'Leave it out, or pass loss="huber".'
    ]


def warnings(result: FitResult) -> list[str]:
    found = [] if result.converged else [result.message]
    for side, word in ((-1, "lower"), (1, "upper")):
        held = [name for name, at in zip(result.names, result._bounded, strict=True) if at == side]
        if held:
            found.append(
                f"At the {word} bound: {_listed(held)}. The errors take no account of bounds."
            )
    found += _ambiguities(result) + _outlier(result)
    if not result.degrees_of_freedom:
        found.append("There are no more residuals than parameters, so nothing shows the errors.")
    return found + (_autocorrelation(result) if result.time_axis is None else [])


def _figure(value: float, error: float) -> str:
    """`value` with enough digits to show its error."""
    extra = math.log10(abs(value)) - math.log10(error) if value and 0 < error < math.inf else 0
    return f"{value:.{min(max(6, math.ceil(extra) + 2), 15) if math.isfinite(extra) else 6}g}"


def _table(result: FitResult, level: float) -> list[str]:
    rows = [["parameter", "value", "std. error", f"{100 * level:g}% interval"]]
    blocks, intervals = result._solution.space.blocks, result.intervals(level)
    for block in blocks:
        name = block.name
        if name in result._networks.found:
            rows.append([printable(name), f"{block.size} weights", "", ""])
            continue
        columns = map(
            np.ravel, (block.free, result.values[name], result.stderr[name], *intervals[name])
        )
        for place, (free, value, error, lower, upper) in zip(
            range(_MOST_ROWS), zip(*columns, strict=True), strict=False
        ):
            interval = f"{_figure(lower, error)} to {_figure(upper, error)}"
            known = [f"{error:.3g}", interval] if free else ["fixed", ""]
            rows.append([printable(label(name, block.shape, place)), _figure(value, error), *known])
        if block.free.size > _MOST_ROWS:
            rows.append([f"({block.free.size - _MOST_ROWS} more)", "", "", ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        f"{name:<{widths[0]}}  {value:>{widths[1]}}  {error:>{widths[2]}}  {interval}".rstrip()
        for name, value, error, interval in rows
    ]


def text(result: FitResult, level: float) -> str:
    data, names = result._data, result.names
    gaps = f" ({data.size - data.count} more are missing)" * (data.size > data.count)
    lines = [
        result.message,
        f"{data.measured().sum()} residuals{gaps}, {result.degrees_of_freedom} degrees of freedom, "
        f"residual standard deviation {result.sigma:.4g}.",
    ]
    if result._robust is not None:
        name, threshold = result._robust
        beyond = np.count_nonzero(np.abs(result._residuals[data.measured()]) > threshold)
        lines.append(
            f"The {name} loss has its threshold at {threshold:.4g}, with {beyond} residuals beyond."
        )
    if result.time_axis is not None:
        lines.append(
            f"The errors allow for autocorrelation along axis {result.time_axis}, which leaves "
            f"{result._solution.errors.freedom:.0f} degrees of freedom for the intervals."
        )
    if result.derivatives != "exact":
        lines.append("The function was not compiled, and its derivatives are finite differences.")
    lines += ["", *_table(result, level)]
    if pairs := _pairs(result, _STRONG):
        lines += ["", f"Correlations beyond {_STRONG}:"]
        lines += [
            f"  {result.correlation[i, j]:+.4f}  {_listed([names[i], names[j]])}"
            for i, j in pairs[:_MOST_PAIRS]
        ]
        if len(pairs) > _MOST_PAIRS:
            lines.append(f"  ({len(pairs) - _MOST_PAIRS} more)")
    if notes := [f"Warning: {note}" for note in result.warnings if note != result.message]:
        lines += ["", *notes]
    return "\n".join(lines)
