"""Whether a loop's body can run in tiles, and which of its arrays they would hold."""

from wavesim.compiler.kernel import Body, Operation, terms_of
from wavesim.core.graph import Graph, Value
from wavesim.cuda.nests import Nest
from wavesim.cuda.places import Places
from wavesim.cuda.rounds import Carried
from wavesim.cuda.stages import steps_of
from wavesim.cuda.windows import Windows

_MOST_NESTS = 96


def windows_of(graph: Graph, constants: int) -> Windows | None:
    """The windows of a body, if each cell of its arrays follows from cells at known offsets."""
    graph, steps = steps_of(graph)
    nests = [step for step in steps if isinstance(step, Nest) and not step.reduces]
    if len(nests) < len(steps) or not 0 < len(nests) <= _MOST_NESTS:
        return None
    body = Carried(graph, [part for nest in nests for part in _apart(nest)], constants)
    nests = [nest for stage in body.stages for nest in stage]
    read = {body.home[array] for nest in nests for array in nest.sources}
    written = [body.home[array] for nest in nests for array in nest.results]
    # A record or a history gains a row at each step, and any tile that makes a cell stores it.
    # Where rims overlap, two tiles store the same bits.
    stacks = {
        buffer
        for nest in nests
        if _stacks(nest) and body.turns.get(buffer := body.home[nest.results[0]]) is buffer
        if buffer not in read and written.count(buffer) == 1
    }
    moving = {buffer for buffer, other in body.turns.items() if buffer is not other}
    held = {x for x, buffer in body.home.items() if buffer in ({*written, *moving} - stacks)}
    for nest in nests:
        if nest.points is not None and not (nest.points.are_cells and nest.points.field in held):
            return None
        if nest.points is None and None in nest.writes[0].item and nest.results[0] in held:
            return None
    if any(not array.type.size for array in held):
        return None
    alike = [*zip(body.entering, body.leaving, strict=True)]
    alike += [(nest.base, nest.results[0]) for nest in nests if nest.base is not None]
    return Windows(body, Places(nests, held, [pair for pair in alike if pair[0] in held]), held)


def _stacks(nest: Nest) -> bool:
    if nest.points is not None:
        return nest.points.field is not nest.results[0]
    return nest.base is not None and None in nest.writes[0].item and not nest.shared_axes


def _apart(nest: Nest) -> list[Nest]:
    """A nest for each set of results that share work. Others may lie far apart."""
    groups: list[tuple[set[Value], set[Operation]]] = []
    for store in nest.body.stores:
        terms = terms_of(Body((store,)))
        work = {
            t
            for t in terms
            if isinstance(t, Operation) and t.dtype.kind != "b" and len(t.axes) == len(nest.space)
        }
        joined = [group for group in groups if group[1] & work or not nest.space]
        groups = [group for group in groups if group not in joined]
        groups.append(
            ({store.array}.union(*[g[0] for g in joined]), work.union(*[g[1] for g in joined]))
        )
    return [nest] if len(groups) == 1 else [nest.only(results) for results, _ in groups]
