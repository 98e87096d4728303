"""Loads and stores. Arrays are contiguous, and positions count cells whatever the shape."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from truemeans.cpu.simd.vector import I32, I64, Definition, Emitter, VectorType, operation

# Numba has no float16 arrays. Viewed as this dtype, one loads as float32.
HALF = np.dtype([("bits", np.uint16)])


def _stored(array: Any, lanes: int) -> VectorType:
    return VectorType(types.uint16 if isinstance(array.dtype, types.Record) else array.dtype, lanes)


def _loaded(array: Any, lanes: int, count: int = 1) -> VectorType:
    dtype = types.float32 if isinstance(array.dtype, types.Record) else array.dtype
    return VectorType(dtype, lanes, count)


def _pointer(code: Emitter, array: Any, value: Any, at: Any, lanes: int = 1) -> Any:
    fields = code.context.make_array(array)(code.context, code.builder, value)
    if code.context.enable_boundscheck:
        for position in (at, code.builder.add(at, I64(lanes - 1))):
            cgutils.do_boundscheck(code.context, code.builder, position, fields.nitems)
    kind = _stored(array, lanes).machine_type
    cell = code.builder.gep(code.builder.bitcast(fields.data, kind.element.as_pointer()), [at])
    return cell if lanes == 1 else code.builder.bitcast(cell, kind.as_pointer())


def _decoded(code: Emitter, array: Any, vector: Any) -> Any:
    if not isinstance(array.dtype, types.Record):
        return vector
    # By bits, as not every target converts halves: shift into place, then mend the exponent.
    build, lanes = code.builder, vector.type.count
    words, floats = ir.VectorType(I32, lanes), ir.VectorType(ir.FloatType(), lanes)
    shifted = build.shl(build.sext(vector, words), words([13] * lanes))
    small = build.and_(shifted, words([-0x70000001] * lanes))
    finite = build.fmul(build.bitcast(small, floats), floats([2.0**112] * lanes))
    special = build.fcmp_ordered(">=", code.math("fabs", finite), floats([65536.0] * lanes))
    return build.select(special, floats([float("inf")] * lanes), finite)


def _read(code: Emitter, array: Any, value: Any, at: Any, lanes: int) -> Any:
    return _decoded(
        code, array, code.builder.load(_pointer(code, array, value, at, lanes), align=1)
    )


def _positions(code: Emitter, indices: Any, value: Any, step: Any, offset: Any) -> list[Any]:
    """`indices * step + offset` in scalar registers, where addresses have to end up anyway."""
    build = code.builder
    lanes = [build.extract_element(code.vector(value), I32(i)) for i in range(indices.lanes)]
    wide = [code.context.cast(build, index, indices.dtype, types.int64) for index in lanes]
    return [build.add(build.mul(index, step), offset) for index in wide]


@operation
def load(array: Any, at: Any, lanes: Any) -> Definition:
    def emit(code: Emitter, value: Any, position: Any, _: Any) -> Any:
        return code.bank([_read(code, array, value, position, lanes.literal_value)])

    return _loaded(array, lanes.literal_value), emit


@operation
def load_bank(array: Any, at: Any, step: Any, lanes: Any, count: Any) -> Definition:
    """`count` vectors that start `step` cells apart."""
    result = _loaded(array, lanes.literal_value, count.literal_value)

    def emit(code: Emitter, value: Any, first: Any, apart: Any, *_: Any) -> Any:
        build = code.builder
        starts = [build.add(first, build.mul(apart, I64(i))) for i in range(result.count)]
        return code.bank([_read(code, array, value, start, result.lanes) for start in starts])

    return result, emit


@operation
def load_each(array: Any, indices: Any, step: Any, offset: Any, lanes: Any) -> Definition:
    """A bank whose vector i starts at `array[indices[i] * step + offset]`."""
    result = _loaded(array, lanes.literal_value, indices.lanes)

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        starts = _positions(code, indices, *arguments[:3])
        return code.bank([_read(code, array, value, start, result.lanes) for start in starts])

    return result, emit


@operation
def gather(array: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """A vector whose lane i is `array[indices[i] * step + offset]`."""

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        vector = ir.Constant(_stored(array, indices.lanes).machine_type, None)
        for i, at in enumerate(_positions(code, indices, *arguments)):
            cell = code.builder.load(_pointer(code, array, value, at), align=1)
            vector = code.builder.insert_element(vector, cell, I32(i))
        return code.bank([_decoded(code, array, vector)])

    return _loaded(array, indices.lanes), emit


@operation
def splat_each(array: Any, indices: Any, step: Any, offset: Any, lanes: Any) -> Definition:
    """A bank whose vector i is filled with `array[indices[i] * step + offset]`."""
    result = _loaded(array, lanes.literal_value, indices.lanes)

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        starts = _positions(code, indices, *arguments[:3])
        cells = [code.builder.load(_pointer(code, array, value, at)) for at in starts]
        return code.bank([code.splat(cell, result.lanes) for cell in cells])

    return result, emit


def _write(
    array: Any, bank: Any, code: Emitter, value: Any, at: Any, step: Any, vectors: Any
) -> None:
    for i, vector in enumerate(code.vectors(vectors, bank)):
        start = code.builder.add(at, code.builder.mul(step, I64(i)))
        converted = code.convert(vector, bank, bank.of(array.dtype))
        code.builder.store(converted, _pointer(code, array, value, start, bank.lanes), align=1)


@operation
def store(array: Any, at: Any, bank: Any) -> Definition:
    """Write the vectors one after another, converted to the array's dtype."""
    step = I64(bank.lanes)
    return types.none, lambda code, a, first, v: _write(array, bank, code, a, first, step, v)


@operation
def store_apart(array: Any, at: Any, step: Any, bank: Any) -> Definition:
    """The inverse of `load_bank`."""
    return types.none, lambda *values: _write(array, bank, *values)


@operation
def prefetch(array: Any, at: Any) -> Definition:
    """Start fetching a cell that will be read soon. It may lie outside the array."""

    def emit(code: Emitter, value: Any, position: Any) -> None:
        data = code.context.make_array(array)(code.context, code.builder, value).data
        address = code.builder.bitcast(code.builder.gep(data, [position]), cgutils.voidptr_t)
        code.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.none, emit


@operation
def lock(array: Any, at: Any) -> Definition:
    """Spin until this thread has changed the int64 cell from 0 to 1."""

    def emit(code: Emitter, value: Any, position: Any) -> None:
        build, pointer = code.builder, _pointer(code, array, value, position)
        attempt, taken = build.append_basic_block("attempt"), build.append_basic_block("taken")
        build.branch(attempt)
        build.position_at_end(attempt)
        before = build.atomic_rmw("xchg", pointer, I64(1), "acquire")
        build.cbranch(build.icmp_signed("==", before, I64(0)), taken, attempt)
        build.position_at_end(taken)

    return types.none, emit


@operation
def unlock(array: Any, at: Any) -> Definition:
    def emit(code: Emitter, value: Any, position: Any) -> None:
        code.builder.store_atomic(I64(0), _pointer(code, array, value, position), "release", 8)

    return types.none, emit
