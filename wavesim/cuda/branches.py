"""Putting work that only a strip or a rim needs behind a branch, so that other cells skip it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wavesim.compiler.access import Box, hull, overlap, volume, without


class Fork(NamedTuple):
    """A choice of `inside` at the positions in `box`, and of `outside` at the others."""

    box: Box
    inside: str
    outside: str


class Line(NamedTuple):
    """A variable, whose name is `v` and a number."""

    name: str
    kind: str
    text: str
    fork: Fork | None


def _names_in(text: str) -> list[str]:
    return re.findall(r"\bv\d+\b", text)


def _is_narrow(box: Box, region: Box) -> bool:
    return 2 * volume(box) <= volume(region)


def _scopes(lines: Sequence[Line], results: Sequence[str], region: Box) -> dict[str, Box]:
    """A box that holds the positions where each variable is used."""
    needed = dict.fromkeys(results, region)
    for name, _, text, fork in reversed(lines):
        box = needed.setdefault(name, region)
        uses = dict.fromkeys(_names_in(text), box)
        # Branches within a branch would cut it into many short pieces.
        if fork and fork.inside != fork.outside and not _is_narrow(box, region):
            inside = overlap(box, fork.box)
            if volume(inside):
                uses |= {fork.inside: inside, fork.outside: without(box, inside) or box}
        for operand, where in uses.items():
            needed[operand] = hull(needed.get(operand, where), where)
    return {name: box if _is_narrow(box, region) else region for name, box in needed.items()}


def _blocks(lines: Sequence[Line], scopes: dict[str, Box], region: Box) -> Iterator[list[Line]]:
    """Lines of one scope at a time, in an order that opens each branch few times."""
    waiting: dict[Box, list[Line]] = {region: []}
    for line in lines:
        waiting.setdefault(scopes[line.name], []).append(line)
    operands, done = {line.name: _names_in(line.text) for line in lines}, set[str]()

    def ready(scope: Box) -> list[Line]:
        found: dict[str, Line] = {}
        for line in waiting[scope]:
            if all(name in done or name in found for name in operands[line.name]):
                found[line.name] = line
        return list(found.values())

    while any(waiting.values()):
        block = ready(region) or max(
            (ready(scope) for scope, left in waiting.items() if left),
            key=lambda block: (bool(block), block in waiting.values()),
        )
        done.update(line.name for line in block)
        scope = scopes[block[0].name]
        waiting[scope] = [line for line in waiting[scope] if line.name not in done]
        yield block


def branched(lines: Sequence[Line], after: Sequence[str], region: Box) -> list[str]:
    """The code for `lines` and then `after`, at a position `p0`, `p1` and so on in `region`."""
    scopes, code = _scopes(lines, _names_in(" ".join(after)), region), list[str]()
    for block in _blocks(lines, scopes, region):
        tests = [
            f"p{axis} {symbol} {limit}"
            for axis, ends in enumerate(zip(scopes[block[0].name], region, strict=True))
            for symbol, limit, given in zip((">=", "<"), *ends, strict=True)
            if limit != given
        ]
        if tests:
            code += [f"{kind} {name} = 0;" for name, kind, *_ in block]
            code += [f"if ({' && '.join(tests)}) {{"]
            code += [*[f"{name} = {text};" for name, _, text, _ in block], "}"]
        else:
            code += [f"{kind} const {name} = {text};" for name, kind, text, _ in block]
    return [*code, *after]
