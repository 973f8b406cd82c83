"""The few machine operations that the native loop needs and Numba lacks."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import register_jitable

from wavesim.cpu.addressing import pointer
from wavesim.cpu.host import is_arm, is_x86
from wavesim.cpu.simd import I1, I8, I32, I64, call, primitive

# Lets compiled code call a function. No other caller needs the wrapper, which slows compiling.
native = register_jitable(_nrt=False, no_cfunc_wrapper=True)


def _word(builder: Any, table: Any, place: Any) -> Any:
    return builder.gep(pointer(builder, table, I64), [place])


@primitive(lambda table, place, value: types.none)
def put(builder: Any, kinds: Any, table: Any, place: Any, value: Any) -> None:
    builder.store(value, _word(builder, table, place))


@primitive(lambda address: types.int64)
def byte(builder: Any, kinds: Any, address: Any) -> Any:
    return builder.zext(builder.load(pointer(builder, address, I8), typ=I8), I64)


@primitive(lambda table, place: types.int64)
def shared_word(builder: Any, kinds: Any, table: Any, place: Any) -> Any:
    return builder.load_atomic(_word(builder, table, place), "seq_cst", 8, typ=I64)


@primitive(lambda table, place, old, new: types.boolean)
def replace_if(builder: Any, kinds: Any, table: Any, place: Any, old: Any, new: Any) -> Any:
    """Atomically change a word from `old` to `new`, and say whether it was `old`."""
    return builder.extract_value(
        builder.cmpxchg(_word(builder, table, place), old, new, "seq_cst"), 1
    )


@primitive(lambda function, a, b, c, d: types.int64)
def call_at(builder: Any, kinds: Any, function: Any, *arguments: Any) -> Any:
    """Call the C function at an address. It may take fewer arguments, or give nothing."""
    return builder.call(pointer(builder, function, ir.FunctionType(I64, [I64] * 4)), arguments)


@primitive(lambda target, source, count: types.none)
def copy_bytes(builder: Any, kinds: Any, target: Any, source: Any, count: Any) -> None:
    ends = [pointer(builder, address, I8) for address in (target, source)]
    call(builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, count, I1(0))


@primitive(lambda: types.none)
def relax(builder: Any, kinds: Any) -> None:
    """Tell the processor that this is a wait."""
    if is_x86():
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif is_arm():
        call(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))


def _set_float_mode(builder: Any, mode: Any) -> None:
    if is_x86():
        cell = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)
    elif is_arm():
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@primitive(lambda: types.int64)
def flush_denormals(builder: Any, kinds: Any) -> Any:
    """Make this thread treat denormals, which are slow, as zero. Gives the mode to restore."""
    mode, flags = I64(0), 0
    if is_x86():
        cell = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), cell)
        mode, flags = builder.zext(builder.load(cell), I64), 0x8040
    elif is_arm():
        mode, flags = call(builder, "llvm.aarch64.get.fpcr", I64), 1 << 24
    _set_float_mode(builder, builder.or_(mode, I64(flags)))
    return mode


@primitive(lambda mode: types.none)
def restore_float_mode(builder: Any, kinds: Any, mode: Any) -> None:
    _set_float_mode(builder, mode)
