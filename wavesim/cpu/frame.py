"""The words of a thread's frame and of a block's header, which Python and native code share.

A frame holds the machine's own state, then a program's registers and slots. A slot is two words:
the address of an array, and the header of the block that holds it, or zero for one of Python's.
"""

from wavesim.cpu.addressing import word
from wavesim.cpu.native import native, put

SIZE_CLASSES = 400
FREE = 0  # The frame starts with a list of free blocks for each size class.
# BORROWED counts the arrays of Python's that have gone on the stack.
DETAIL, STACK, BORROWED, QUEUED, HELD, GEOMETRY = range(SIZE_CLASSES, SIZE_CLASSES + 6)
CREW, QUEUE, EPOCH, HIRED, PROGRAM, NEXT, THREADS, REGISTERS = range(GEOMETRY + 1, GEOMETRY + 9)

HEADER = 128  # Bytes before a block's data.
REFERENCES, CLASS, LINK = range(3)
# A block that queued kernels use has the frame's epoch as its stamp, and says how they lay it out.
STAMP, LAYOUT, HAZARDS = range(3, 6)


@native
def count(frame: int, block: int, change: int) -> None:
    """Change a block's references, and free it when none is left."""
    if block:
        put(block, REFERENCES, word(block, REFERENCES) + change)
        if word(block, REFERENCES) == 0:
            put(block, LINK, word(frame, FREE + word(block, CLASS)))
            put(frame, FREE + word(block, CLASS), block)


@native
def is_pending(frame: int, block: int) -> bool:
    return block != 0 and word(block, STAMP) == word(frame, EPOCH)
