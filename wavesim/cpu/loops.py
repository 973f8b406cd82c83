"""The instructions for a loop, and for the sweep that reverses one from its snapshots."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wavesim.autodiff.flat import chosen
from wavesim.compiler.sweep import SLOT, giving_residuals, histories, shares, slot_count
from wavesim.control.loop import COUNT
from wavesim.core.graph import Graph, Params
from wavesim.cpu import frame as f
from wavesim.cpu import machine as m
from wavesim.cpu import snapshots
from wavesim.cpu.program import Array, Program

# Emits a body, given its inputs, how many are constants, and its share of the memory budget. Last
# come the places of the outputs that are wanted only while a register is set, with that register.
EmitBody = Callable[[Graph, Sequence[Array], int, float, Mapping[int, int]], list[Array]]


class Loops:
    """Emits one loop or sweep. `count` is a register, and `constants` are only borrowed."""

    def __init__(
        self, program: Program, emit: EmitBody, count: int, constants: Sequence[Array], share: float
    ) -> None:
        self._program, self._emit, self._share = program, emit, share
        self._count, self._constants = count, constants
        self._step, self._one = program.register(0), program.register(1)

    def _inputs(self, body: Graph, rest: Sequence[Array]) -> list[Array]:
        program, is_used = self._program, body.used_inputs[0]
        index = program.boxed(self._step, COUNT) if is_used else program.slot(COUNT).borrowed
        return [index, *self._constants, *rest]

    def _advance(
        self, body: Graph, carry: Sequence[Array], kept: Sequence[Array], keeping: int, share: float
    ) -> None:
        """One trip. While `keeping` is set, it stacks the `kept` carry and any residuals."""
        program, body = self._program, giving_residuals(body)
        optional = dict.fromkeys(range(len(carry), len(body.outputs)), keeping)
        if kept:
            with program.when(program.zero, keeping):
                self._stack(m.PUSH, kept)
        inputs = self._inputs(body, [*carry, *[program.slot(SLOT).borrowed for _ in optional]])
        made = self._emit(body, inputs, len(self._constants), share, optional)
        if residuals := made[len(carry) :]:
            with program.when(program.zero, keeping):
                stored = program.gathered([*map(program.share, residuals)])
                self._stack(m.PUSH, stored)
                program.release(*stored)
            program.release(*residuals)
        program.move_all(carry, made[: len(carry)])

    def _history(self, sweep: Params) -> dict[int, Array]:
        """Slots for what each step keeps, by name."""
        named = chosen(zip(sweep["names"], histories(sweep["advance"]), strict=True), sweep["kept"])
        return {name: self._program.slot(value.type) for name, value in named}

    def loop(self, params: Params, given: Sequence[Array]) -> list[Array]:
        program, step, count = self._program, self._step, self._count
        carry = given[: len(given) - slot_count(params["body"])]
        ticket, due, keeping = program.register(0), program.register(), program.register()
        below, borrowed = program.register(), program.register()
        sweep = dict(params["sweep"] or ())
        named = dict(zip(params["names"], carry, strict=False))
        saved = {name: named[name] for name in snapshots.saved_names(sweep)} if sweep else {}
        history = self._history(sweep) if sweep else {}
        kept = [saved[name] for name in history if name in saved]

        def begin(frame: np.ndarray) -> None:
            share = shares(sweep, self._share)[0]
            frame[ticket], frame[due], frame[keeping] = snapshots.begin(sweep, frame[count], share)
            if frame[keeping]:
                frame[below], frame[borrowed] = frame[f.STACK], frame[f.BORROWED]
                frame[f.STACK] = 0

        def leave(frame: np.ndarray) -> None:
            top, frame[f.STACK] = frame[f.STACK], frame[below]
            # Python's own arrays may not outlive the call.
            lasting = frame[f.BORROWED] == frame[borrowed]
            snapshots.leave(frame[ticket], frame[step], history, top, lasting=lasting)

        def save(frame: np.ndarray) -> None:
            frame[due] = snapshots.save(frame[ticket], saved)

        def stop_unless_wanted() -> None:
            if params["conditional"]:
                with program.when(program.read(carry[0]), self._one):
                    program.emit(m.SET, count, 0)

        if sweep:
            program.call_python(begin)
            with program.when(program.zero, keeping):
                program.move_all([*saved.values()], [*map(program.writable, saved.values())])
        stop_unless_wanted()
        with program.repeat(step, count):
            self._advance(params["body"], carry, kept, keeping, self._share)
            program.emit(m.ADD, step, step, 1)
            stop_unless_wanted()
            if sweep:
                with program.when(program.plus(due, -1), step):
                    program.call_python(save)
        program.emit(m.FLUSH)
        if sweep:
            with program.when(program.zero, keeping):
                program.call_python(leave)
        return [*given, program.boxed(step, COUNT), program.boxed(ticket, COUNT)]

    def _stack(self, code: int, arrays: Sequence[Array]) -> None:
        for array in arrays if code == m.PUSH else reversed(arrays):
            self._program.emit(code, array.slot)

    def sweep(self, params: Params, rest: Sequence[Array]) -> list[Array]:
        """`rest` holds the first carry, the first state, and a ticket if there is a carry."""
        program, step, zero = self._program, self._step, self._program.zero
        count, slots = len(params["kept"]), slot_count(params["advance"])
        carry, state = rest[: count - slots], list(rest[count:][: len(params["back"].outputs)])
        program.release(*rest[len(carry) : count])
        kept, read = chosen(carry, params["kept"]), [*self._history(params).values()]
        own, inner = shares(params, self._share)

        def go_back(start: int, stop: int) -> None:
            program.emit(m.ADD, step, stop, 0)
            with program.repeat(start, step):
                program.emit(m.ADD, step, step, -1)
                self._stack(m.POP, read)
                inputs = self._inputs(params["back"], [*read, *state])
                made = self._emit(params["back"], inputs, len(self._constants), inner, {})
                program.move_all(state, made)
            program.emit(m.FLUSH)

        if not read:
            go_back(zero, self._count)
            return state
        # The loop may have left blocks of these sizes.
        program.size_classes.update(array.size_class for array in (*carry, *read))
        table, row, end, history = self._actions(params, rest[-1], own)
        with program.when(zero, self._count):
            self._stack(m.PUSH, carry)
        program.release(*carry)
        with program.repeat(row, end):
            start, stop, reverse, restore = (program.read(table, row, k) for k in range(4))
            program.emit(m.ADD, row, row, snapshots.ACTION_WORDS)
            program.emit(m.ADD, step, start, 0)
            last = program.plus(stop, 0 if slots else -1)  # A last step is run only for residuals.
            self._stack(m.POP, carry)
            with program.when(reverse, self._one):
                self._stack(m.PUSH, carry)
                program.emit(m.ADD, last, stop, 0)
            with program.when(zero, restore):
                program.release(*carry)
                named = dict(zip(params["names"], carry, strict=False))
                program.call_python(lambda _: snapshots.restore(named))
            with program.when(zero, history):
                program.emit(m.ADD, step, stop, 0)
            with program.repeat(step, last):
                self._advance(params["advance"], carry, kept, reverse, inner)
                program.emit(m.ADD, step, step, 1)
            with program.when(reverse, self._one):
                self._stack(m.PUSH, carry)
                program.release(*carry)
            with program.when(zero, reverse):
                below = program.plus(f.STACK, 0)
                with program.when(zero, history):
                    program.emit(m.ADD, f.STACK, history, 0)
                with program.when(history, self._one):
                    self._stack(m.PUSH, () if slots else kept)
                program.release(*carry)
                go_back(start, stop)
                with program.when(zero, history):
                    program.emit(m.ADD, f.STACK, below, 0)
        return state

    def _actions(self, params: Params, ticket: Array, share: float) -> tuple[Array, int, int, int]:
        """The table of actions, and registers with its start, its end and any history's top."""
        program = self._program
        table, end, claim = program.slot(COUNT), program.register(), program.read(ticket)
        history = program.register()
        program.release(ticket)

        def choose(frame: np.ndarray) -> np.ndarray:
            steps = frame[self._count]
            actions, frame[history] = snapshots.actions(params, steps, share, frame[claim])
            frame[table.slot : table.slot + 2] = actions.ctypes.data, 0  # It is in no block.
            frame[end] = actions.size
            return actions

        program.call_python(choose)
        return table, program.register(0), end, history
