"""The GPU itself, through CuPy: its memory, its kernels and its one stream of work."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from wavesim import settings
from wavesim.cuda.nvrtc import cubin
from wavesim.errors import DeviceError

Array = Any  # A dense CuPy array.


class Code(NamedTuple):
    """The source of a function `kernel`, which takes a struct of addresses, and its launch."""

    source: str
    blocks: int
    threads: int
    shared: int = 0  # Bytes of shared memory, besides what the source declares.


Placed = tuple[Code, tuple[int, ...]]  # A kernel, and the addresses of its buffers.


class Limits(NamedTuple):
    processors: int
    shared: int  # Bytes of shared memory that one block may have.
    memory: int


class Card:
    """All work goes to CUDA's default stream, in order, so freed memory can be reused at once."""

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(
                f"The device 'cuda' needs CuPy, which cannot be imported ({error}). Install "
                "wavesim's `cuda` extra, as with: pip install '.[cuda]'"
            ) from error
        try:
            self._device = cupy.cuda.Device()
            facts, memory = self._device.attributes, self._device.mem_info[1]
        except RuntimeError as error:
            raise DeviceError(
                f"The device 'cuda' needs an NVIDIA GPU, and none can be used ({error}). Check "
                "the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES, or run on 'cpu'."
            ) from error
        self.xp = cupy
        shared = facts["MaxSharedMemoryPerBlockOptin"]
        self.limits = Limits(facts["MultiProcessorCount"], shared, memory)
        self._kernels: dict[str, Any] = {}
        # A graph holds only addresses, and the pool tends to give a repeated call the same ones.
        self._graph = functools.lru_cache(maxsize=64)(self._recorded)
        self._lock = threading.RLock()
        self.give_up_caches: Callable[[], None] = lambda: None

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Around all use, so that neither another thread nor CuPy's current stream interferes."""
        cuda = self.xp.cuda
        try:
            with self._lock, cuda.Device(self._device.id), cuda.Stream.null:
                yield
        except cuda.memory.OutOfMemoryError as error:
            size = settings.format_bytes
            raise DeviceError(
                f"The GPU is out of memory: {size(self.available())} of its "
                f"{size(self.limits.memory)} are free. {error} Use float32 or a smaller grid or "
                "batch, or for a gradient set a smaller ws.options(memory=...)."
            ) from None

    def checking_linear_algebra(self) -> contextlib.AbstractContextManager[None]:
        """Unless told to, CuPy does not raise for a singular matrix."""
        import cupyx

        return cupyx.errstate(linalg="raise")

    def available(self) -> int:
        return self._device.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        try:
            return self.xp.empty(shape, dtype)
        except self.xp.cuda.memory.OutOfMemoryError:
            self.give_up_caches()
            return self.xp.empty(shape, dtype)

    def upload(self, array: np.ndarray) -> Array:
        with self.working():
            result = self.empty(array.shape, array.dtype)
            result.set(np.asarray(array, order="C"))
        return result

    def download(self, array: Array) -> np.ndarray:
        return array.get(self.xp.cuda.Stream.null)

    def export(self, array: Array, copy: bool | None = None, **options: Any) -> Any:
        """A DLPack capsule, whose consumer's stream waits for our work."""
        with self.working():
            if copy and options.get("dl_device") in (None, array.__dlpack_device__()):
                array, copy = array.copy(), None  # CuPy itself copies only to the host.
            return array.__dlpack__(copy=copy, **options)

    def borrow(self, foreign: Any, copy: bool | None) -> Array:
        """Another library's array, once its producer's work on it is done."""
        if foreign.__dlpack_device__()[1] != self._device.id:
            raise DeviceError(
                f"The array is on GPU {foreign.__dlpack_device__()[1]}, and wavesim runs on GPU "
                f"{self._device.id}. Move it there, or choose one with CUDA_VISIBLE_DEVICES."
            )
        with self.working():
            array = self.xp.from_dlpack(foreign)
            if copy is False and not array.flags.c_contiguous:
                raise ValueError("Only a dense array in row order can be shared. Allow a copy.")
            return array.copy("C") if copy or not array.flags.c_contiguous else array

    @staticmethod
    def address(array: Array) -> int:
        return array.data.ptr

    def prepare(self, codes: Sequence[Code]) -> None:
        """Compile and load those that are new."""
        new = {code.source: code for code in codes if code.source not in self._kernels}
        if not new:
            return
        architecture = self._device.compute_capability
        with ThreadPoolExecutor(settings.usable_cores()) as pool:
            paths = [*pool.map(lambda source: cubin(source, architecture), new)]
        for code, path in zip(new.values(), paths, strict=True):
            kernel = self.xp.RawModule(path=str(path)).get_function("kernel")
            if code.shared:
                kernel.max_dynamic_shared_size_bytes = self.limits.shared
            self._kernels[code.source] = kernel

    def launch(self, code: Code, addresses: Sequence[int]) -> None:
        struct = np.array(addresses, np.uint64).view(f"V{8 * len(addresses)}")
        kernel = self._kernels[code.source]
        kernel((code.blocks,), (code.threads,), (struct,), shared_mem=code.shared)

    def repeat(self, launches: tuple[Placed, ...], times: int) -> None:
        """Replay these launches as a CUDA graph."""
        graph = self._graph(launches)
        for _ in range(times):
            graph.launch(self.xp.cuda.Stream.null)

    def _recorded(self, launches: tuple[Placed, ...]) -> Any:
        with self.xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for code, addresses in launches:
                    self.launch(code, addresses)
            finally:
                graph = stream.end_capture()
        return graph
