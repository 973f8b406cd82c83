"""A stand-in for the GPU, which runs the generated CUDA source on the CPU through a C++ compiler.

A block's threads are coroutines that switch at its barriers. They run in a shuffled order, so a
missing barrier shows, and new memory is filled with a pattern, so reading it unwritten does too.
With AddressSanitizer preloaded, so does any access outside an array or a block's shared memory.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import subprocess

import emulated_cupy
import numpy as np

from wavesim.compiler.folders import folder
from wavesim.cuda import library
from wavesim.cuda.backend import Gpu
from wavesim.cuda.card import Card, Limits
from wavesim.cuda.nvrtc import cubin
from wavesim.ops.library import CORRELATE

_FUNCTIONS = (
    "sqrt fabs floor ceil trunc rint fmod copysign pow exp expm1 log log1p log2 log10 sin cos tan "
    "asin acos atan sinh cosh tanh asinh acosh atanh atan2 hypot"
)
_BEFORE = "".join(
    f"#define {name}{suffix} __builtin_{name}{suffix}\n"
    for name in _FUNCTIONS.split()
    for suffix in ("", "f")
)
_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
_BEFORE += """
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#include <ucontext.h>
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __all_sync(mask, test) ((test) && threadIdx.x % 3)
#define __ldg(pointer) (*(pointer))
#define __int_as_float(bits) __builtin_bit_cast(float, (unsigned)bits)
#define __longlong_as_double(bits) __builtin_bit_cast(double, (unsigned long long)bits)
static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, threads[1024];
static bool waiting;
static void* given;
alignas(16) static int table[1 << 16];
static void __syncthreads() { waiting = true; swapcontext(threads + threadIdx.x, &scheduler); }
"""
_AFTER = """
extern "C" void launch(void (*start)(), void* arrays, int blocks, int count, int shared,
                       char* stacks) {
  given = arrays;
#ifdef __SANITIZE_ADDRESS__
  ASAN_UNPOISON_MEMORY_REGION(table, shared);
  ASAN_POISON_MEMORY_REGION((char*)table + shared, sizeof table - shared);
#endif
  for (int block = 0; block < blocks; block++) {
    blockIdx.x = blocks - 1 - block;
    __builtin_memset(table, 0x7f, shared);
    for (int round = 0; round == 0 || waiting; round++) {
      waiting = false;
      for (int k = 0; k < count; k++) {
        ucontext_t* thread = threads + (threadIdx.x = (k * 37 + round * 101) % count);
        if (!stacks) { start(); continue; }
        if (round == 0) {
          getcontext(thread);
          thread->uc_stack = {stacks + threadIdx.x * 65536, 0, 65536};
          thread->uc_link = &scheduler;
          makecontext(thread, start, 0);
        }
        swapcontext(&scheduler, thread);
      }
    }
  }
}
"""


def _built(text):
    path = folder() / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}-{_SANITIZED}.so"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        flags = "-x c++ -std=c++17 -w -ffp-contract=off -shared -fPIC -pipe"
        flags += " -fsanitize=address --param asan-stack=0" if _SANITIZED else " -nostdlib"
        command = ["g++", *flags.split(), "-", "-o", draft, "-lm", "-lc"]
        subprocess.run(command, input=text, text=True, check=True)
        draft.replace(path)
    return ctypes.CDLL(str(path))


class EmulatedCard(Card):
    """It has few processors, so that small fields are cut into several tiles."""

    def __init__(self, also_nvrtc=True):
        self.xp, self.limits = emulated_cupy.xp, Limits(6, 227 << 10, 4 << 30)
        self._kernels, self._also_nvrtc = {}, also_nvrtc
        self._stacks = np.empty(1024 * 65536, np.uint8)
        library._RENAMED[CORRELATE] = lambda xp, *arrays: xp.asarray(
            CORRELATE.evaluate([*map(np.asarray, arrays)], {})[0]
        )

    working = checking_linear_algebra = staticmethod(contextlib.nullcontext)
    download = staticmethod(lambda array: np.array(array, order="C"))
    upload = staticmethod(lambda array: emulated_cupy.asarray(np.array(array, order="C")))
    address = staticmethod(lambda array: array.ctypes.data)

    def available(self):
        return self.limits.memory

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8).fill(0x7F)
        return self.xp.asarray(array)

    def prepare(self, codes):
        new = sorted({code.source for code in codes} - self._kernels.keys())
        if not new:
            return
        # Each compiler takes longer to start than to compile a small kernel.
        text = "".join(
            f"namespace n{k} {{\n{source.replace(' kernel(', f' kernel{k}(')}}}\n"
            for k, source in enumerate(new)
        )
        if self._also_nvrtc and not _SANITIZED:  # NVRTC cannot run under the sanitizer.
            cubin(text, "90")
        text = text.replace("extern __shared__ __align__(16) int table[];", "")
        text += "".join(
            f'extern "C" void start{k}() {{ n{k}::kernel{k}(*(n{k}::Arrays*)given); }}\n'
            for k in range(len(new))
        )
        built = _built(_BEFORE + text + _AFTER)
        for k, source in enumerate(new):
            self._kernels[source] = functools.partial(built.launch, built[f"start{k}"])

    def launch(self, code, addresses):
        stacks = self._stacks.ctypes.data if "__syncthreads" in code.source else None
        struct = (ctypes.c_uint64 * len(addresses))(*addresses)
        self._kernels[code.source](
            struct, code.blocks, code.threads, code.shared, ctypes.c_void_p(stacks)
        )

    def repeat(self, launches, times):
        for launch in launches * times:
            self.launch(*launch)


@functools.cache
def emulated(also_nvrtc=True):
    return Gpu(EmulatedCard(also_nvrtc))
