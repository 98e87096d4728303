"""Reads cells of any dtype as float64. The dtype is a value, so one kernel serves them all.

The cells are given as bytes, with their *kind*. Positions count cells.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from truemeans.cpu.layout import LANES
from truemeans.cpu.simd.memory import pointer_to, positions_of
from truemeans.cpu.simd.vector import I32, I64, Definition, Emitter, VectorType, operation

DTYPES = [
    np.dtype(code) for code in ("f8", "f4", "u1", "i8", "f2", "i4", "i2", "u2", "i1", "u4", "u8")
]
DOUBLE, SINGLE = 0, 1
KINDS = {code: DTYPES.index(np.dtype(code)) for code in "bBhHiIlLqQefd"} | {"?": 2}
# Where a read takes much code, only so many kinds get their own. The others share a loop.
COMMON_KINDS = 3


def _from_halves(code: Emitter, vector: Any) -> Any:
    """By bits, as not every target converts halves: shift into place, then mend the exponent."""
    build, lanes = code.builder, vector.type.count
    words, floats = ir.VectorType(I32, lanes), ir.VectorType(ir.FloatType(), lanes)
    shifted = build.shl(build.sext(vector, words), words([13] * lanes))
    small = build.and_(shifted, words([-0x70000001] * lanes))
    finite = build.fmul(build.bitcast(small, floats), floats([2.0**112] * lanes))
    special = build.fcmp_ordered(">=", code.math("fabs", finite), floats([65536.0] * lanes))
    return build.select(special, floats([float("inf")] * lanes), finite)


class _Reader:
    def __init__(self, code: Emitter, array: Any, value: Any, kind: Any) -> None:
        self.code, self.array, self.value, self.kind = code, array, value, kind

    def stored(self, dtype: Any, at: Any, lanes: int) -> Any:
        build, kind = self.code.builder, self.stored_type(dtype, lanes)
        first = build.mul(at, I64(dtype.itemsize))
        start = pointer_to(self.code, self.array, self.value, first, lanes * dtype.itemsize)
        return build.load(build.bitcast(start, kind.machine_type.as_pointer()), align=1)

    @staticmethod
    def stored_type(dtype: Any, lanes: int) -> VectorType:
        return VectorType(getattr(types, "uint16" if dtype.char == "e" else dtype.name), lanes)

    def widened(self, dtype: Any, vector: Any) -> Any:
        given = self.stored_type(dtype, vector.type.count)
        if dtype.char == "e":
            vector, given = _from_halves(self.code, vector), given.of(types.float32)
        return self.code.convert(vector, given, given.of(types.float64))

    def in_a_row(self, dtype: Any, at: Any, lanes: int) -> Any:
        return self.widened(dtype, self.stored(dtype, at, lanes))

    def by_kind(self, cases: int, read: Callable[[Any], Any], otherwise: Callable[[], Any]) -> Any:
        """`read(dtype)` for the first so many kinds. Comparisons in turn beat a table of jumps."""
        build, found = self.code.builder, []
        end = build.append_basic_block()
        for kind, dtype in enumerate(DTYPES[:cases]):
            with build.if_then(
                build.icmp_signed("==", self.kind, I64(kind)), kind <= SINGLE or None
            ):
                found.append((read(dtype), build.block))
                build.branch(end)
        found.append((otherwise(), build.block))
        build.branch(end)
        build.position_at_end(end)
        result = build.phi(found[0][0].type)
        for value, block in found:
            result.add_incoming(value, block)
        return result

    def of_any_kind(self, at: Any, lanes: int) -> Any:
        def read(dtype: Any) -> Any:
            return self.in_a_row(dtype, at, lanes)

        return self.by_kind(len(DTYPES) - 1, read, lambda: read(DTYPES[-1]))

    def in_a_loop(self, starts: list[Any], lanes: int, result: Any) -> Any:
        build, part = self.code.builder, ir.VectorType(ir.DoubleType(), lanes)
        places = cgutils.alloca_once(build, I64, len(starts))
        kept = cgutils.alloca_once(build, result)
        for i, start in enumerate(starts):
            build.store(start, build.gep(places, [I64(i)]))
        with cgutils.for_range(build, I64(len(starts))) as loop:
            found = self.of_any_kind(build.load(build.gep(places, [loop.index])), lanes)
            build.store(found, build.gep(build.bitcast(kept, part.as_pointer()), [loop.index]))
        return build.load(kept)


@operation
def read_cell(cells: Any, kind: Any, at: Any) -> Definition:
    def emit(code: Emitter, value: Any, number: Any, position: Any) -> Any:
        position = code.context.cast(code.builder, position, at, types.int64)
        found = _Reader(code, cells, value, number).of_any_kind(position, 1)
        return code.builder.extract_element(found, I32(0))

    return types.float64, emit


@operation
def read_cells(cells: Any, kind: Any, at: Any) -> Definition:
    """LANES cells in a row."""

    def emit(code: Emitter, value: Any, number: Any, position: Any) -> Any:
        return code.bank([_Reader(code, cells, value, number).of_any_kind(position, LANES)])

    return VectorType(types.float64, LANES), emit


@operation
def read_singles(cells: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """As `load_each`, for cells of the kind SINGLE: a square bank of them, as they are."""
    result = VectorType(types.float32, indices.lanes, indices.lanes)

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        reader, starts = _Reader(code, cells, value, None), positions_of(code, indices, *arguments)
        return code.bank([reader.stored(DTYPES[SINGLE], at, result.lanes) for at in starts])

    return result, emit


@operation
def read_each(cells: Any, kind: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """As `load_each`, with LANES cells in each vector."""
    result = VectorType(types.float64, LANES, indices.lanes)

    def emit(code: Emitter, value: Any, number: Any, *arguments: Any) -> Any:
        reader = _Reader(code, cells, value, number)
        starts = positions_of(code, indices, *arguments)
        return reader.by_kind(
            COMMON_KINDS,
            lambda dtype: code.bank([reader.in_a_row(dtype, start, LANES) for start in starts]),
            lambda: reader.in_a_loop(starts, LANES, code.context.get_value_type(result)),
        )

    return result, emit


@operation
def read_apart(cells: Any, kind: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """As `gather`."""
    result = VectorType(types.float64, indices.lanes)

    def emit(code: Emitter, value: Any, number: Any, *arguments: Any) -> Any:
        reader = _Reader(code, cells, value, number)
        starts = positions_of(code, indices, *arguments)

        def gathered(dtype: Any) -> Any:
            build = code.builder
            vector = reader.stored_type(dtype, indices.lanes).machine_type(None)
            for i, start in enumerate(starts):
                cell = build.extract_element(reader.stored(dtype, start, 1), I32(0))
                vector = build.insert_element(vector, cell, I32(i))
            return reader.widened(dtype, vector)

        slowly = lambda: reader.in_a_loop(starts, 1, result.machine_type)  # noqa: E731
        return code.bank([reader.by_kind(COMMON_KINDS + 1, gathered, slowly)])

    return result, emit
