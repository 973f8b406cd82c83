"""Time tiling: kernels wait in a queue, and then run together on one band of rows after another.

Each queued kernel lags behind those whose rows it needs or overwrites, which a few words in each
block keep track of. A wavefront then takes a band through every step while it is in the cache.
So one mechanism serves any number of stages, strips and points, forward and in reverse.

Each thread takes a run of positions, and leaves out the wedge at each end that depends on its
neighbour. Of two neighbours, the later to finish its side fills the gap, so nobody waits.
Fields with three axes do all this for one slanted slab of their second axis after another.
Kernels on small arrays run at once, or after the tiles if they need a result of those.
"""

from wavesim.cpu import frame as f
from wavesim.cpu.addressing import larger, smaller, word
from wavesim.cpu.frame import count, is_pending
from wavesim.cpu.native import call_at, native, put, replace_if
from wavesim.cpu.printer import ALL_COLUMNS, COLUMN_SHIFT
from wavesim.cpu.threads import MOST_THREADS, share_out

# A table for each loop body: this module's entry point, then the shape of its tiles.
ENTRY, POSITIONS, RING, BAND, MOST_LAG, MOST_PARTS, COLUMNS, WIDTH = range(8)
# The operands of a queued launch. Then for each array: its slot, use, reach, layout, and reach
# along the second axis.
FUNCTION, NUMBERS, TASKS, SHARERS, WORK, GEOMETRY, ORIGIN, COUNT, COLUMN, ARRAYS = range(2, 12)
WORDS_PER_ARRAY = 7
CONSTANT, READ_ROWS, WRITE_ROWS, READ_WHOLE, WRITE_WHOLE, UPDATE_WHOLE = range(6)
LAYOUT_SHIFT = 24  # A layout is a number for the strides, above one for the rough position.
FLUSH, _RUN_PART = 0, 1  # What the entry point takes in place of an instruction's address.

# The queue: its own words, a word for each gap, the blocks held, and the launches.
_PARTS, _LEFT, _LAG, _WORK, _COLUMN_LAG, _FROM, _TO = range(7)
_MOST_WORK = 1 << 35  # Operations; Ctrl-C waits for the queue to run.
_GAPS, _MOST_HELD, _MOST_WORDS = 8, 1 << 13, 1 << 14
_HELD = _GAPS + 8 * (MOST_THREADS + 1)
_LAUNCHES = _HELD + _MOST_HELD
QUEUE_WORDS = _LAUNCHES + _MOST_WORDS
MOST_ARRAYS = 1 << 10
_LENGTH, _AT, _INSET, _BEHIND, _ASIDE, _POINTERS = range(6)
# In a block: how far from a thread's two ends and a tile's side its writers, and its users, are.
_WRITERS, _USERS, _NEVER = f.HAZARDS, f.HAZARDS + 3, -(1 << 40)


@native
def _advance(frame: int, start: int, stop: int, cut: int, fills_gap: int) -> None:
    """Move the wavefront. It keeps right of the wedge at `cut`, or else fills just that wedge."""
    queue, geometry = word(frame, f.QUEUE), word(frame, f.GEOMETRY)
    band, positions = word(geometry, BAND), word(geometry, POSITIONS)
    while start < stop:
        front, launch = smaller(start + band, stop), queue + 8 * _LAUNCHES
        while launch < queue + 8 * (_LAUNCHES + word(frame, f.QUEUED)):
            at, edge = word(launch, _AT), cut + word(launch, _INSET)
            low, high = start - word(launch, _BEHIND), front - word(launch, _BEHIND)
            if fills_gap:
                high = smaller(high, edge)
            else:
                low = larger(low, edge)
            aside = word(launch, _ASIDE) + word(at, COLUMN)
            left, right = larger(word(queue, _FROM) - aside, 0), word(queue, _TO) - aside
            origin, turn = word(at, ORIGIN), 0
            while turn <= fills_gap:  # On a ring, the last gap runs on into the first positions.
                first = larger(low - origin - turn * positions, 0)
                last = smaller(high - origin - turn * positions, word(at, COUNT))
                if first < last and left < right:
                    first += left << COLUMN_SHIFT
                    last = word(at, TASKS) if word(at, COUNT) == 1 else last
                    last += (ALL_COLUMNS - right) << COLUMN_SHIFT
                    arrays = launch + 8 * _POINTERS
                    call_at(word(at, FUNCTION), arrays, word(at, NUMBERS), first, last)
                turn += 1
            launch += 8 * word(launch, _LENGTH)
        start = front


@native
def _run_part(frame: int, part: int) -> None:
    queue, geometry = word(frame, f.QUEUE), word(frame, f.GEOMETRY)
    parts, positions, ring = word(queue, _PARTS), word(geometry, POSITIONS), word(geometry, RING)
    width = word(queue, _LEFT) + word(queue, _LAG)
    # A part mostly fills the gap after it, so the cuts move to keep the shares even.
    shift = 0 if ring else word(queue, _LEFT) // 2
    start = positions * part // parts - shift if part else 0
    stop = positions * (part + 1) // parts - shift
    if part + 1 == parts and not ring:
        stop = positions + word(queue, _LAG)
    cut, middle = start if part or ring else _NEVER, smaller(start + width, stop)
    for side in range(2):
        _advance(frame, middle if side else start, stop if side else middle, cut, 0)
        gap, place = (part + 1, stop) if side else (part, start) if part else (parts, positions)
        if (ring or gap < parts) and not replace_if(queue, _GAPS + 8 * gap, 0, 1):
            put(queue, _GAPS + 8 * gap, 0)
            _advance(frame, place, place + width, place, 1)


@native
def _run_whole(frame: int, launch: int) -> None:
    at = word(launch, _AT)
    parts, arrays = smaller(word(frame, f.HIRED), word(at, SHARERS)), launch + 8 * _POINTERS
    share_out(
        word(frame, f.CREW), parts, word(at, FUNCTION), arrays, word(at, NUMBERS), word(at, TASKS)
    )


@native
def _flush(frame: int) -> None:
    if word(frame, f.QUEUED) == 0:
        return
    queue, geometry = word(frame, f.QUEUE), word(frame, f.GEOMETRY)
    parts = smaller(word(queue, _PARTS), word(frame, f.HIRED))  # A pause may have lost the crew.
    put(queue, _PARTS, parts)
    put(queue, _TO, 0)
    while word(queue, _TO) < word(geometry, COLUMNS) + word(queue, _COLUMN_LAG):
        put(queue, _FROM, word(queue, _TO))
        put(queue, _TO, word(queue, _TO) + word(geometry, WIDTH))
        share_out(word(frame, f.CREW), parts, word(geometry, ENTRY), frame, _RUN_PART, parts)
    launch = queue + 8 * _LAUNCHES
    while launch < queue + 8 * (_LAUNCHES + word(frame, f.QUEUED)):
        if word(word(launch, _AT), COUNT) == 0:
            _run_whole(frame, launch)
        launch += 8 * word(launch, _LENGTH)
    for place in range(word(frame, f.HELD)):
        count(frame, word(queue, _HELD + place), -1)
    put(frame, f.QUEUED, 0)
    put(frame, f.HELD, 0)
    put(frame, f.EPOCH, word(frame, f.EPOCH) + 1)


@native
def _measure(frame: int, at: int, launch: int) -> bool:
    """Work out how far a launch must lag. False if it needs queued work to be whole first."""
    inset, behind, aside, free = 0, 0, 0, True
    for place in range((word(at, 1) - ARRAYS) // WORDS_PER_ARRAY):
        array = at + 8 * (ARRAYS + place * WORDS_PER_ARRAY)
        use, block = word(array, 1), word(frame, word(array, 0) + 1)
        put(launch, _POINTERS + place, word(frame, word(array, 0)))
        if use != CONSTANT and is_pending(frame, block):
            if (
                use >= READ_WHOLE
                or word(block, f.LAYOUT) >> LAYOUT_SHIFT != word(array, 4) >> LAYOUT_SHIFT
            ):
                free = False
            else:
                others = _WRITERS if use == READ_ROWS else _USERS
                inset = larger(inset, word(block, others) - word(array, 2))
                behind = larger(behind, word(block, others + 1) + word(array, 3))
                aside = larger(aside, word(block, others + 2) + word(array, 6))
    put(launch, _LENGTH, _POINTERS + (word(at, 1) - ARRAYS) // WORDS_PER_ARRAY)
    put(launch, _AT, at)
    put(launch, _INSET, inset)
    put(launch, _BEHIND, behind)
    put(launch, _ASIDE, aside)
    return free


@native
def _remember(frame: int, at: int, launch: int) -> None:
    queue, inset, behind = word(frame, f.QUEUE), word(launch, _INSET), word(launch, _BEHIND)
    aside = word(launch, _ASIDE)
    for place in range(word(launch, _LENGTH) - _POINTERS):
        array = at + 8 * (ARRAYS + place * WORDS_PER_ARRAY)
        use, block = word(array, 1), word(frame, word(array, 0) + 1)
        if block == 0 or use == CONSTANT:
            continue
        if READ_WHOLE <= use <= WRITE_WHOLE:  # Held, it can be neither reused nor overwritten.
            count(frame, block, 1)
            put(queue, _HELD + word(frame, f.HELD), block)
            put(frame, f.HELD, word(frame, f.HELD) + 1)
        if use != READ_WHOLE:
            if not is_pending(frame, block):
                put(block, f.STAMP, word(frame, f.EPOCH))
                for hazard in range(6):
                    put(block, f.HAZARDS + hazard, _NEVER)
            put(block, f.LAYOUT, word(array, 4))
            for side in range(_USERS if use == READ_ROWS else _WRITERS, _USERS + 1, 3):
                put(block, side, larger(word(block, side), inset + word(array, 3)))
                put(block, side + 1, larger(word(block, side + 1), behind - word(array, 2)))
                put(block, side + 2, larger(word(block, side + 2), aside - word(array, 5)))
    put(queue, _LEFT, larger(word(queue, _LEFT), inset))
    put(queue, _LAG, larger(word(queue, _LAG), behind))
    put(queue, _COLUMN_LAG, larger(word(queue, _COLUMN_LAG), aside))
    put(queue, _WORK, word(queue, _WORK) + word(at, WORK))
    put(frame, f.QUEUED, word(frame, f.QUEUED) + word(launch, _LENGTH))


@native
def _enqueue(frame: int, at: int) -> bool:
    """Queue or run a launch. False if the queue must be run first."""
    queue, geometry = word(frame, f.QUEUE), word(at, GEOMETRY)
    if word(frame, f.QUEUED) == 0:
        put(frame, f.GEOMETRY, geometry)
        put(queue, _PARTS, smaller(word(frame, f.HIRED), word(geometry, MOST_PARTS)))
        put(queue, _LEFT, 0)
        put(queue, _LAG, 0)
        put(queue, _WORK, 0)
        put(queue, _COLUMN_LAG, 0)
    room = smaller(_MOST_WORDS - word(frame, f.QUEUED), _MOST_HELD - word(frame, f.HELD))
    full = room < _POINTERS + MOST_ARRAYS or word(queue, _WORK) > _MOST_WORK
    if full or geometry != word(frame, f.GEOMETRY):
        return False
    launch = queue + 8 * (_LAUNCHES + word(frame, f.QUEUED))
    free = _measure(frame, at, launch)
    if word(at, COUNT) == 0 and free:
        _run_whole(frame, launch)
        return True
    if word(at, COUNT):
        lag = larger(word(queue, _LAG), word(launch, _BEHIND))
        width = lag + larger(word(queue, _LEFT), word(launch, _INSET))
        # The wedges at the two ends of a part must not meet.
        cut_up = word(queue, _PARTS) > 1 or word(geometry, RING) != 0
        crowded = cut_up and width * word(queue, _PARTS) > word(geometry, POSITIONS)
        if not free or crowded or lag > word(geometry, MOST_LAG):
            return False
    _remember(frame, at, launch)
    return True


@native
def enter(frame: int, request: int, part: int) -> int:
    """Run a part of the tiles, flush the queue, or queue the instruction at address `request`."""
    if request == _RUN_PART:
        _run_part(frame, part)
        return 0
    while request == FLUSH or not _enqueue(frame, request):
        _flush(frame)
        if request == FLUSH:
            break
    return 0


SOURCE = """from wavesim.cpu.tiles import enter


def kernel(frame, request, part, d):
    return enter(frame, request, part)
"""
