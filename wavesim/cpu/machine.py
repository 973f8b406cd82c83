"""The native loop that runs a program: kernels, loops and memory, with no Python between steps.

A program is an array of words: an instruction, its length, then its operands.

Blocks count their references. So keeping a value for the adjoint copies nothing, and a kernel
writes in place exactly when nothing else holds its input.
"""

from wavesim.cpu import frame as f
from wavesim.cpu import tiles
from wavesim.cpu.addressing import smaller, word
from wavesim.cpu.frame import count, is_pending
from wavesim.cpu.native import (
    byte,
    call_at,
    copy_bytes,
    flush_denormals,
    native,
    put,
    restore_float_mode,
)
from wavesim.cpu.threads import dismiss, hire, share_out, work

# fmt: off
(
    BIND,        # slot, register: the NumPy array whose id is in the register
    ALLOCATE,    # slot, size class, layout
    RECYCLE,     # slot, size class, layout, source: the source's block if nothing else holds it
    SHARE,       # slot, source
    MOVE,        # slot, source
    RELEASE,     # slot
    PUSH,        # slot, whose array the stack then shares
    POP,         # slot
    COPY,        # slot, source, rows, bytes in a row, the two pitches
    LAUNCH,      # function, numbers, tasks, most threads, work, scratch register, slots...
    CALL_PYTHON, # number
    FLUSH,       # run the queue of time tiles, as each instruction from COPY to END does first
    END,
    QUEUE,       # a launch, with the operands that `tiles` lists
    SET,         # register, value
    ADD,         # register, source register, value
    READ,        # register, slot, register with a word's place, value to add to that
    READ_FLAG,   # register, slot
    WRITE,       # slot, register
    JUMP,        # place
    JUMP_UNLESS, # place, two registers: unless the first is less than the second
) = range(21)
# fmt: on

DONE, WANTS_MEMORY, WANTS_PYTHON, PAUSED = range(4)  # Why the machine returned.

_SAVED = f.HEADER // 8  # Where a cell of the stack keeps a slot.
_ARRAY_DATA = object.__basicsize__ // 8  # Where NumPy's C API keeps an array's address.
_WORK_BETWEEN_PAUSES = 1 << 30  # Python then has its turn, and can answer Ctrl-C.
_WORK_PER_INSTRUCTION = 200


@native
def _take_block(frame: int, size_class: int, layout: int) -> int:
    """A free block that no queued kernel uses with another layout, or zero."""
    link = frame + 8 * (f.FREE + size_class)
    block = word(link, 0)
    while is_pending(frame, block) and (layout == 0 or word(block, f.LAYOUT) != layout):
        link = block + 8 * f.LINK
        block = word(link, 0)
    if block:
        put(link, 0, word(block, f.LINK))
        put(block, f.REFERENCES, 1)
    else:
        put(frame, f.DETAIL, size_class)
    return block


@native
def _manage_memory(frame: int, code: int, at: int) -> bool:
    """Run an instruction on slots. False if it must wait for Python to supply a block."""
    slot, source = word(at, 2), word(at, 3)
    address, block = word(frame, slot), word(frame, slot + 1)
    if code == RELEASE:
        count(frame, block, -1)
    elif code == SHARE or code == MOVE:  # noqa: SIM109  Numba is slow to compile `in`.
        address, block = word(frame, source), word(frame, source + 1)
        count(frame, block, 1 if code == SHARE else 0)
    elif code == BIND:
        address, block = word(word(frame, source), _ARRAY_DATA), 0
    elif code <= RECYCLE:
        block = word(frame, word(at, 5) + 1) if code == RECYCLE else 0
        if block and word(block, f.REFERENCES) == 1:
            count(frame, block, 1)
        else:
            block = _take_block(frame, source, word(at, 4))
            if not block:
                return False
        address = block + f.HEADER
    elif code == PUSH:
        cell = _take_block(frame, 0, 0)
        if not cell:
            return False
        count(frame, block, 1)
        put(frame, f.BORROWED, word(frame, f.BORROWED) + (0 if block else 1))
        put(cell, _SAVED, address)
        put(cell, _SAVED + 1, block)
        put(cell, f.LINK, word(frame, f.STACK))
        put(frame, f.STACK, cell)
    else:
        cell = word(frame, f.STACK)
        address, block = word(cell, _SAVED), word(cell, _SAVED + 1)
        put(frame, f.STACK, word(cell, f.LINK))
        count(frame, cell, -1)
    put(frame, slot, address)
    put(frame, slot + 1, block)
    return True


@native
def _release_stack(frame: int, cell: int) -> None:
    while cell:
        below = word(cell, f.LINK)
        count(frame, word(cell, _SAVED + 1), -1)
        count(frame, cell, -1)
        cell = below


@native
def _launch(frame: int, at: int) -> None:
    arrays = frame + 8 * word(at, 7)
    for place in range(word(at, 1) - 8):
        put(arrays, place, word(frame, word(at, 8 + place)))
    parts = smaller(word(frame, f.HIRED), word(at, 5))
    share_out(word(frame, f.CREW), parts, word(at, 2), arrays, word(at, 3), word(at, 4))


@native
def _run(frame: int) -> int:
    program, fuel = word(frame, f.PROGRAM), _WORK_BETWEEN_PAUSES
    while fuel > 0:
        at = program + 8 * word(frame, f.NEXT)
        code, a, b = word(at, 0), word(at, 2), word(at, 3)
        following = word(frame, f.NEXT) + word(at, 1)
        fuel -= _WORK_PER_INSTRUCTION
        if code == COPY and word(frame, a) == word(frame, b):
            put(frame, f.NEXT, following)
            continue
        awaited = READ <= code <= READ_FLAG and is_pending(frame, word(frame, b + 1))
        if word(frame, f.QUEUED) and (awaited or COPY <= code <= END):
            call_at(word(word(frame, f.GEOMETRY), tiles.ENTRY), frame, tiles.FLUSH, 0, 0)
        if code < COPY:
            if not _manage_memory(frame, code, at):
                return WANTS_MEMORY
        elif code == QUEUE:
            call_at(word(word(at, tiles.GEOMETRY), tiles.ENTRY), frame, at, 0, 0)
            fuel -= word(at, tiles.WORK)
        elif code == LAUNCH:
            _launch(frame, at)
            fuel -= word(at, 6)
        elif code == COPY:
            for row in range(word(at, 4)):
                origin = word(frame, b) + row * word(at, 7)
                copy_bytes(word(frame, a) + row * word(at, 6), origin, word(at, 5))
        elif code == END:
            return DONE
        elif code == CALL_PYTHON:
            put(frame, f.DETAIL, a)
            put(frame, f.NEXT, following)
            return WANTS_PYTHON
        elif code == SET:
            put(frame, a, b)
        elif code == ADD:
            put(frame, a, word(frame, b) + word(at, 4))
        elif code == READ:
            put(frame, a, word(word(frame, b), word(frame, word(at, 4)) + word(at, 5)))
        elif code == READ_FLAG:
            put(frame, a, byte(word(frame, b)))
        elif code == WRITE:
            put(word(frame, a), 0, word(frame, b))
        elif code == JUMP or (code == JUMP_UNLESS and word(frame, b) >= word(frame, word(at, 4))):
            following = a
        put(frame, f.NEXT, following)
    return PAUSED


@native
def enter(address: int, part: int, block: int, change: int) -> int:
    """Run the frame at `address` until it needs Python.

    With a `part`, serve the crew at that address instead. With a `block`, change its references;
    with no `change`, it is the top cell of a stack to release.
    """
    if part:
        return work(address, part)
    if block and change:
        count(address, block, change)
        return DONE
    if block:
        _release_stack(address, block)
        return DONE
    mode = flush_denormals()
    put(address, f.HIRED, hire(word(address, f.CREW), word(address, f.THREADS)))
    status = _run(address)
    if word(address, f.HIRED) > 1:
        dismiss(word(address, f.CREW))
    restore_float_mode(mode)
    return status


SOURCE = """from wavesim.cpu.machine import enter


def kernel(address, part, block, change):
    return enter(address, part, block, change)
"""
