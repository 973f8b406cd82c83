"""The hooks for `if`, and for the statements after one that may have jumped."""

import dis
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wavesim import tree
from wavesim.arrays.maths import where
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.errors import TracingError
from wavesim.rewriting import hook, is_library
from wavesim.rewriting.syntax import JUMP, RESULT, RUNNING
from wavesim.tracing.branches import Fork
from wavesim.tracing.conditions import truth
from wavesim.tracing.effects import require
from wavesim.tracing.names import Names, Unset, is_numeric, is_set, label
from wavesim.tracing.reachable import MISSING
from wavesim.tracing.snapshot import same

Block = Callable[..., None]


class _Side(NamedTuple):
    """How one side of a branch ended."""

    values: dict[str, Any]
    jumped: bool
    raised: bool = False


@hook
def branch(test: Any, yes: Block, no: Block, holder: Block) -> None:
    flag = truth(test)
    if isinstance(flag, Tensor):
        _fork(flag, no, yes, Names(holder))
    elif flag:
        yes()
    else:
        no()


@hook
def guard(rest: Block, holder: Block) -> None:
    """Run `rest` unless the function has jumped."""
    names = Names(holder)

    def run() -> None:
        unset = {name: x for name, x in names.values().items() if type(x) is Unset}
        names.set({name: x.running for name, x in unset.items() if x.running is not MISSING})
        names.set({JUMP: RUNNING})
        rest()

    flag = truth(names[JUMP] == RUNNING)
    if isinstance(flag, Tensor):
        _fork(flag, None, run, names)
    elif flag:
        run()


@hook
def resume(jump: int, is_only: bool, holder: Block) -> None:
    """The paths that took this jump run on from here."""
    names = Names(holder)
    now = names[JUMP]
    if isinstance(now, Tensor):
        names.set({name: Unset(x.reason) for name, x in names.values().items() if type(x) is Unset})
        names.set({JUMP: RUNNING if is_only else where(now == jump, RUNNING, now)})
    elif now == jump:
        names.set({JUMP: RUNNING})


def _is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` or `assert` of the user's own raised this."""
    place = error.__traceback__
    while place is not None and place.tb_next is not None:
        place = place.tb_next
    if place is None:
        return False
    frame = place.tb_frame
    ours = is_library(frame.f_globals.get("__name__")) and frame.f_code.co_name != "assert_"
    return not ours and dis.opname[frame.f_code.co_code[place.tb_lasti]] == "RAISE_VARARGS"


def _fork(flag: Tensor, no: Block | None, yes: Block, names: Names) -> None:
    """Trace both sides and merge the names. With no false side, that side has jumped."""
    before = names.values()

    def side(block: Block | None) -> Callable[[], _Side]:
        def run() -> _Side:
            names.set(before)
            if block is None:
                return _Side(before, True)
            try:
                block()
            except Exception as error:
                if hasattr(error, "is_speculative") or not _is_deliberate(error):
                    error.is_speculative = True  # type: ignore[attr-defined]
                    raise
                require(False, error)
                return _Side(before, True, raised=True)
            values = names.values()
            jump = values.get(JUMP, RUNNING)
            return _Side(values, isinstance(jump, int) and jump != RUNNING)

        return run

    try:
        roots = {"body": (yes, no)} | {label(name): value for name, value in before.items()}
        fork = Fork(flag, [side(no), side(yes)], roots, names.cells.values())
    finally:
        names.set(before)
    merges = [_Merge(name, fork) for name in before]
    joined = iter(fork.joined([pair for merge in merges for pair in merge.pairs]))
    names.set({merge.name: merge.value(joined) for merge in merges})


def _shape(leaf: Any) -> Any:
    return getattr(leaf, "shape", ()) if isinstance(leaf, Operand) or is_numeric(leaf) else None


def _described(value: Any) -> str:
    if not is_set(value):
        return "no value"
    return f"shape {value.shape}" if hasattr(value, "shape") else f"the value {value!r:.60}"


class _Merge:
    """One name after a branch. The leaves in `pairs` come out of the compiled branch."""

    def __init__(self, name: str, fork: Fork) -> None:
        self.name = name
        self.pairs: list[Sequence[Any]] = []
        self._leaves: list[Any] = []
        self._structure: tree.Structure | None = None
        self._unset: Unset | None = None
        sides: Sequence[_Side] = fork.results
        values = [side.values[name] for side in sides]
        self._value = values[0]
        if values[0] is values[1]:
            return
        # A side that raised has no say, and nor has one that has not yet returned in the result.
        matters = [
            not side.raised and (name != RESULT or value is not MISSING)
            for side, value in zip(sides, values, strict=True)
        ]
        reason = (
            f"`{label(name)}` has {_described(values[1])} after one side of a branch on a tensor "
            f"but {_described(values[0])} after the other, or after a jump. Give it tensors of "
            "the same shapes on every path, for example by setting it before the branch."
        )
        for place, value in enumerate(values):
            if type(value) is Unset and matters[place]:
                self._unset, values[place] = value, value.running
        if all(matters) and self._take_both(*values):
            return
        if all(matters):
            if name == RESULT:
                raise TracingError(reason.replace("`", "").replace("the result", "The result"))
            self._unset, matters = self._unset or Unset(reason), [not s.jumped for s in sides]
        self._value = MISSING
        if sum(matters) == 1 and (value := values[matters.index(True)]) is not MISSING:
            self._take_one(value, matters.index(True), fork)

    def _take_both(self, no: Any, yes: Any) -> bool:
        if no is MISSING or yes is MISSING:
            return False
        leaves, structure = tree.flatten(yes)
        try:
            pairs = list(zip(tree.flatten_like(structure, no), leaves, strict=True))
        except ValueError:
            return False
        differing = [pair for pair in pairs if not same(*pair)]
        if any(_shape(a) is None or _shape(a) != _shape(b) for a, b in differing):
            return False
        self._structure, self.pairs = structure, [*differing]
        self._leaves = [pair[0] if same(*pair) else MISSING for pair in pairs]
        return True

    def _take_one(self, value: Any, side: int, fork: Fork) -> None:
        self._value = value
        leaves, structure = tree.flatten(value)
        inside = [type(leaf) is Tensor and leaf._trace is fork.traces[side] for leaf in leaves]
        for leaf, on in zip(leaves, inside, strict=True):
            self._leaves.append(MISSING if on else leaf)
            self.pairs += [(MISSING, leaf)[:: 1 if side else -1]] * on
        self._structure = structure if self.pairs else None

    def value(self, joined: Any) -> Any:
        value = self._value
        if self._structure is not None:
            leaves = [next(joined) if leaf is MISSING else leaf for leaf in self._leaves]
            value = tree.unflatten(self._structure, leaves)
        return value if self._unset is None else Unset(self._unset.reason, value)
