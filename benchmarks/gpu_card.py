"""What the comparison asks of the card, through CuPy. It sees the work of every library."""

import gc
import sys

COPIED_BYTES = 2**30
COPIES = 10


class Card:
    def __init__(self):
        import cupy

        self.cupy, self.runtime = cupy, cupy.cuda.runtime

    def name(self) -> str:
        return self.runtime.getDeviceProperties(0)["name"].decode()

    def wait(self) -> None:
        self.runtime.deviceSynchronize()

    def used_bytes(self) -> int:
        free, total = self.runtime.memGetInfo()
        return total - free

    def release(self) -> None:
        """Empty the memory pools. JAX's cannot be emptied."""
        gc.collect()
        self.cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()

    def bandwidth(self) -> float:
        """The bytes read and written in a second by the fastest of a few copies."""
        cuda = self.cupy.cuda
        source, target = cuda.alloc(COPIED_BYTES), cuda.alloc(COPIED_BYTES)
        source.memset(1, COPIED_BYTES)
        events = [cuda.Event() for _ in range(COPIES + 1)]
        events[0].record()
        for event in events[1:]:
            target.copy_from_device_async(source, COPIED_BYTES)
            event.record()
        self.wait()
        times = map(cuda.get_elapsed_time, events, events[1:], strict=False)
        return 2 * COPIED_BYTES / (min(times) / 1000)


class NoCard:
    """Stands in where the comparison itself is checked on a CPU."""

    def name(self) -> str:
        return "the CPU"

    def used_bytes(self) -> int:
        return 0

    def _nothing(self) -> None:
        return None

    wait = release = bandwidth = _nothing


def card_of(device: str) -> Card | NoCard:
    return Card() if device == "cuda" else NoCard()
