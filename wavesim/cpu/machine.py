"""The native loop that runs a program: kernels, loops and memory, with no Python between steps.

A program is an array of words: an instruction, its length, then its operands. It works on a frame
of registers and slots. A slot is two words: the address of an array, and the header of the block
that holds it, or zero for an array that belongs to Python.

Blocks count their references. So keeping a value for the adjoint copies nothing, and a kernel
writes in place exactly when nothing else holds its input.
"""

from numba.extending import register_jitable

from wavesim.cpu.addressing import word
from wavesim.cpu.native import byte, call_at, copy_bytes, flush_denormals, put, restore_float_mode
from wavesim.cpu.threads import dismiss, hire, share_out, work

# fmt: off
(
    END,
    BIND,        # slot, register: the NumPy array whose id is in the register
    ALLOCATE,    # slot, size class
    RECYCLE,     # slot, size class, source: the source's block if nothing else holds it
    SHARE,       # slot, source
    MOVE,        # slot, source
    RELEASE,     # slot
    COPY,        # slot, source, rows, bytes in a row, the two pitches
    PUSH,        # slot, whose array the stack then shares
    POP,         # slot
    LAUNCH,      # function, numbers, tasks, most threads, work, scratch register, slots...
    CALL_PYTHON, # number
    SET,         # register, value
    ADD,         # register, source register, value
    READ,        # register, slot, register with a word's place, value to add to that
    READ_FLAG,   # register, slot
    WRITE,       # slot, register
    JUMP,        # place
    JUMP_UNLESS, # place, two registers: unless the first is less than the second
) = range(19)
# fmt: on

DONE, WANTS_MEMORY, WANTS_PYTHON, PAUSED = range(4)  # Why the machine returned.

SIZE_CLASSES = 400
FREE = 0  # The frame starts with a list of free blocks for each size class.
DETAIL, STACK, CREW, PROGRAM, NEXT, THREADS, REGISTERS = range(SIZE_CLASSES, SIZE_CLASSES + 7)

HEADER = 64  # Bytes before a block's data.
REFERENCES, CLASS, LINK, _SAVED_ADDRESS, _SAVED_BLOCK = range(5)
_ARRAY_DATA = object.__basicsize__ // 8  # Where NumPy's C API keeps an array's address.
_WORK_BETWEEN_PAUSES = 1 << 30  # Python then has its turn, and can answer Ctrl-C.
_WORK_PER_INSTRUCTION = 200


@register_jitable(_nrt=False)
def _take_block(frame: int, size_class: int) -> int:
    block = word(frame, FREE + size_class)
    if block:
        put(frame, FREE + size_class, word(block, LINK))
        put(block, REFERENCES, 1)
    else:
        put(frame, DETAIL, size_class)
    return block


@register_jitable(_nrt=False)
def _count(frame: int, block: int, change: int) -> None:
    """Change a block's references, and free it when none is left."""
    if block:
        put(block, REFERENCES, word(block, REFERENCES) + change)
        if word(block, REFERENCES) == 0:
            put(block, LINK, word(frame, FREE + word(block, CLASS)))
            put(frame, FREE + word(block, CLASS), block)


@register_jitable(_nrt=False)
def _manage_memory(frame: int, code: int, at: int) -> bool:
    """Run an instruction on slots. False if it must wait for Python to supply a block."""
    slot, source = word(at, 2), word(at, 3)
    address, block = word(frame, slot), word(frame, slot + 1)
    if code == RELEASE:
        _count(frame, block, -1)
    elif code in (SHARE, MOVE):
        address, block = word(frame, source), word(frame, source + 1)
        _count(frame, block, 1 if code == SHARE else 0)
    elif code in (ALLOCATE, RECYCLE):
        block = word(frame, word(at, 4) + 1) if code == RECYCLE else 0
        if block and word(block, REFERENCES) == 1:
            _count(frame, block, 1)
        else:
            block = _take_block(frame, source)
            if not block:
                return False
        address = block + HEADER
    elif code == PUSH:
        cell = _take_block(frame, 0)
        if not cell:
            return False
        _count(frame, block, 1)
        put(cell, _SAVED_ADDRESS, address)
        put(cell, _SAVED_BLOCK, block)
        put(cell, LINK, word(frame, STACK))
        put(frame, STACK, cell)
    elif code == POP:
        cell = word(frame, STACK)
        address, block = word(cell, _SAVED_ADDRESS), word(cell, _SAVED_BLOCK)
        put(frame, STACK, word(cell, LINK))
        _count(frame, cell, -1)
    elif code == BIND:
        address, block = word(word(frame, source), _ARRAY_DATA), 0
    elif address != word(frame, source):
        for row in range(word(at, 4)):
            origin = word(frame, source) + row * word(at, 7)
            copy_bytes(address + row * word(at, 6), origin, word(at, 5))
    put(frame, slot, address)
    put(frame, slot + 1, block)
    return True


@register_jitable(_nrt=False)
def _launch(frame: int, at: int, threads: int) -> None:
    arrays = frame + 8 * word(at, 7)
    for place in range(word(at, 1) - 8):
        put(arrays, place, word(frame, word(at, 8 + place)))
    parts = min(threads, word(at, 5))
    if parts > 1:
        share_out(word(frame, CREW), parts, word(at, 2), arrays, word(at, 3), word(at, 4))
    else:
        call_at(word(at, 2), arrays, word(at, 3), 0, word(at, 4))


@register_jitable(_nrt=False)
def _run(frame: int, threads: int) -> int:
    program, fuel = word(frame, PROGRAM), _WORK_BETWEEN_PAUSES
    while fuel > 0:
        at = program + 8 * word(frame, NEXT)
        code, a, b = word(at, 0), word(at, 2), word(at, 3)
        following = word(frame, NEXT) + word(at, 1)
        fuel -= _WORK_PER_INSTRUCTION
        if code == END:
            return DONE
        if code < LAUNCH:
            if not _manage_memory(frame, code, at):
                return WANTS_MEMORY
        elif code == LAUNCH:
            _launch(frame, at, threads)
            fuel -= word(at, 6)
        elif code == CALL_PYTHON:
            put(frame, DETAIL, a)
            put(frame, NEXT, following)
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
        elif code == JUMP or word(frame, b) >= word(frame, word(at, 4)):
            following = a
        put(frame, NEXT, following)
    return PAUSED


@register_jitable(_nrt=False)
def enter(address: int, part: int) -> int:
    """Run the frame at `address` until it needs Python; or, from part 1 up, serve that crew."""
    if part:
        return work(address, part)
    mode = flush_denormals()
    threads = hire(word(address, CREW), word(address, THREADS))
    status = _run(address, threads)
    if threads > 1:
        dismiss(word(address, CREW))
    restore_float_mode(mode)
    return status


SOURCE = """from wavesim.cpu.machine import enter


def kernel(address, part, c, d):
    return enter(address, part)
"""
