"""The instructions for a loop, and for the sweep that reverses one from its snapshots."""

from collections.abc import Callable, Sequence

import numpy as np

from wavesim.autodiff.flat import chosen
from wavesim.compiler.sweep import shares
from wavesim.control.loop import COUNT
from wavesim.core.graph import Graph, Params
from wavesim.cpu import frame as f
from wavesim.cpu import machine as m
from wavesim.cpu import snapshots
from wavesim.cpu.program import Array, Program

# Emits a body, given its inputs, how many are constants, and its share of the memory budget.
EmitBody = Callable[[Graph, Sequence[Array], int, float], list[Array]]


class Loops:
    """Emits one loop or sweep. `count` is a register, and `constants` are only borrowed."""

    def __init__(
        self, program: Program, emit: EmitBody, count: int, constants: Sequence[Array], share: float
    ) -> None:
        self._program, self._emit, self._share = program, emit, share
        self._count, self._constants = count, constants
        self._step, self._one = program.register(0), program.register(1)

    def _trip(
        self, body: Graph, kept: Sequence[Array], carry: Sequence[Array], share: float
    ) -> None:
        program = self._program
        index = (
            program.boxed(self._step, COUNT)
            if body.used_inputs[0]
            else program.slot(COUNT).borrowed
        )
        inputs = [index, *self._constants, *kept, *carry]
        program.move_all(carry, self._emit(body, inputs, len(self._constants), share))

    def loop(self, params: Params, carry: Sequence[Array]) -> list[Array]:
        program, step, count = self._program, self._step, self._count
        ticket, due, keeping = program.register(0), program.register(), program.register()
        below, borrowed = program.register(), program.register()
        sweep = dict(params["sweep"] or ())
        saved = {
            k: x for k, x in zip(params["names"], carry, strict=True) if k in sweep.get("names", ())
        }
        kept = {name: saved[name] for name in snapshots.kept_names(sweep)} if sweep else {}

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
            snapshots.leave(frame[ticket], frame[step], kept, top, lasting=lasting)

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
            if sweep:
                with program.when(program.zero, keeping):
                    self._stack(m.PUSH, [*kept.values()])
            self._trip(params["body"], (), carry, self._share)
            program.emit(m.ADD, step, step, 1)
            stop_unless_wanted()
            if sweep:
                with program.when(program.plus(due, -1), step):
                    program.call_python(save)
        program.emit(m.FLUSH)
        if sweep:
            with program.when(program.zero, keeping):
                program.call_python(leave)
        return [*carry, program.boxed(step, COUNT), program.boxed(ticket, COUNT)]

    def _stack(self, code: int, arrays: Sequence[Array]) -> None:
        for array in arrays if code == m.PUSH else reversed(arrays):
            self._program.emit(code, array.slot)

    def sweep(self, params: Params, rest: Sequence[Array]) -> list[Array]:
        """`rest` holds the first carry, the first state, and a ticket if there is a carry."""
        program, step, zero = self._program, self._step, self._program.zero
        carry = rest[: len(params["kept"])]
        state = list(rest[len(carry) :][: len(params["back"].outputs)])
        kept = chosen(carry, params["kept"])
        own, inner = shares(params, self._share)

        def go_back(start: int, stop: int) -> None:
            program.emit(m.ADD, step, stop, 0)
            with program.repeat(start, step):
                program.emit(m.ADD, step, step, -1)
                self._stack(m.POP, kept)
                self._trip(params["back"], kept, state, inner)
            program.emit(m.FLUSH)

        if not kept:
            go_back(zero, self._count)
            return state
        program.size_classes.update(array.size_class for array in carry)  # Of what the loop left.
        table, row, end, history = self._actions(params, rest[-1], own)
        with program.when(zero, self._count):
            self._stack(m.PUSH, carry)
        program.release(*carry)
        with program.repeat(row, end):
            start, stop, reverse, restore = (program.read(table, row, k) for k in range(4))
            program.emit(m.ADD, row, row, snapshots.ACTION_WORDS)
            program.emit(m.ADD, step, start, 0)
            last = program.plus(stop, -1)  # The adjoint reads nothing of the state after a segment.
            self._stack(m.POP, carry)
            with program.when(reverse, self._one):
                self._stack(m.PUSH, carry)
                program.emit(m.ADD, last, stop, 0)
            with program.when(zero, restore):
                program.release(*carry)
                named = dict(zip(params["names"], carry, strict=True))
                program.call_python(lambda _: snapshots.restore(named))
            with program.when(zero, history):
                program.emit(m.ADD, step, stop, 0)
            with program.repeat(step, last):
                with program.when(zero, reverse):
                    self._stack(m.PUSH, kept)
                self._trip(params["advance"], (), carry, inner)
                program.emit(m.ADD, step, step, 1)
            with program.when(reverse, self._one):
                self._stack(m.PUSH, carry)
                program.release(*carry)
            with program.when(zero, reverse):
                below = program.plus(f.STACK, 0)
                with program.when(zero, history):
                    program.emit(m.ADD, f.STACK, history, 0)
                with program.when(history, self._one):
                    self._stack(m.PUSH, kept)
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
            frame[table.slot], frame[end] = actions.ctypes.data, actions.size
            return actions

        program.call_python(choose)
        return table, program.register(0), end, history
