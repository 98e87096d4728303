"""Loads and stores. Arrays are contiguous, and positions count cells whatever the shape."""

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple

from truemeans.cpu.simd.vector import I32, I64, Definition, Emitter, VectorType, operation


def pointer_to(code: Emitter, array: Any, value: Any, at: Any, lanes: int = 0) -> Any:
    """To so many lanes; or with none, to a scalar."""
    if code.context.enable_boundscheck:
        for position in (at, code.builder.add(at, I64(max(0, lanes - 1)))):
            cgutils.do_boundscheck(
                code.context, code.builder, position, code.field(array, value, "nitems")
            )
    kind = VectorType(array.dtype, lanes).machine_type
    cell = code.builder.gep(code.field(array, value, "data"), [at])
    return code.builder.bitcast(cell, kind.as_pointer()) if lanes else cell


def _read(code: Emitter, array: Any, value: Any, at: Any, lanes: int) -> Any:
    return code.builder.load(pointer_to(code, array, value, at, lanes), align=1)


def positions_of(code: Emitter, indices: Any, value: Any, step: Any, offset: Any) -> list[Any]:
    """`indices * step + offset` in scalar registers, where addresses have to end up anyway."""
    build = code.builder
    lanes = [build.extract_element(code.vector(value), I32(i)) for i in range(indices.lanes)]
    wide = [code.context.cast(build, index, indices.dtype, types.int64) for index in lanes]
    return [build.add(build.mul(index, step), offset) for index in wide]


@operation
def load(array: Any, at: Any, lanes: Any) -> Definition:
    def emit(code: Emitter, value: Any, position: Any, _: Any) -> Any:
        return code.bank([_read(code, array, value, position, lanes.literal_value)])

    return VectorType(array.dtype, lanes.literal_value), emit


@operation
def load_bank(array: Any, at: Any, step: Any, lanes: Any, count: Any) -> Definition:
    """`count` vectors that start `step` cells apart."""
    result = VectorType(array.dtype, lanes.literal_value, count.literal_value)

    def emit(code: Emitter, value: Any, first: Any, apart: Any, *_: Any) -> Any:
        build = code.builder
        starts = [build.add(first, build.mul(apart, I64(i))) for i in range(result.count)]
        return code.bank([_read(code, array, value, start, result.lanes) for start in starts])

    return result, emit


@operation
def load_each(array: Any, indices: Any, step: Any, offset: Any, lanes: Any) -> Definition:
    """A bank whose vector i starts at `array[indices[i] * step + offset]`."""
    result = VectorType(array.dtype, lanes.literal_value, indices.lanes)

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        starts = positions_of(code, indices, *arguments[:3])
        return code.bank([_read(code, array, value, start, result.lanes) for start in starts])

    return result, emit


@operation
def gather(array: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """A vector whose lane i is `array[indices[i] * step + offset]`."""

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        vector = ir.Constant(VectorType(array.dtype, indices.lanes).machine_type, None)
        for i, at in enumerate(positions_of(code, indices, *arguments)):
            cell = code.builder.load(pointer_to(code, array, value, at), align=1)
            vector = code.builder.insert_element(vector, cell, I32(i))
        return code.bank([vector])

    return VectorType(array.dtype, indices.lanes), emit


@operation
def gather_fields(records: Any, indices: Any) -> Definition:
    """As `gather`, but quicker, for all four columns of an array: a vector for each."""
    result, quarters = VectorType(records.dtype, indices.lanes), range(0, indices.lanes, 4)

    def joined(code: Emitter, parts: list[Any]) -> Any:
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [
                code.shuffle(*pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)
            ]
        return parts[0]

    def picked(code: Emitter, left: Any, right: Any, *lanes: int) -> Any:
        """The same four lanes of each quarter. Those from 4 on are the right one's."""
        order = [at + i % 4 + i // 4 * indices.lanes for at in quarters for i in lanes]
        return code.shuffle(left, right, order)

    def emit(code: Emitter, value: Any, chosen: Any) -> Any:
        starts = positions_of(code, indices, chosen, I64(4), I64(0))
        read = [_read(code, records, value, start, 4) for start in starts]
        a, b, c, d = (joined(code, read[first::4]) for first in range(4))
        fields = []
        for zipped in ((0, 4, 1, 5), (2, 6, 3, 7)):
            pair = picked(code, a, b, *zipped), picked(code, c, d, *zipped)
            fields += [picked(code, *pair, 0, 1, 4, 5), picked(code, *pair, 2, 3, 6, 7)]
        return code.bank([code.bank([field]) for field in fields])

    return UniTuple(result, 4), emit


@operation
def splat_each(array: Any, indices: Any, step: Any, offset: Any, lanes: Any) -> Definition:
    """A bank whose vector i is filled with `array[indices[i] * step + offset]`."""
    result = VectorType(array.dtype, lanes.literal_value, indices.lanes)

    def emit(code: Emitter, value: Any, *arguments: Any) -> Any:
        starts = positions_of(code, indices, *arguments[:3])
        cells = [code.builder.load(pointer_to(code, array, value, at)) for at in starts]
        return code.bank([code.splat(cell, result.lanes) for cell in cells])

    return result, emit


def _write(
    array: Any, bank: Any, code: Emitter, value: Any, at: Any, step: Any, vectors: Any
) -> None:
    for i, vector in enumerate(code.vectors(vectors, bank)):
        start = code.builder.add(at, code.builder.mul(step, I64(i)))
        converted = code.convert(vector, bank, bank.of(array.dtype))
        code.builder.store(converted, pointer_to(code, array, value, start, bank.lanes), align=1)


@operation
def store(array: Any, at: Any, bank: Any) -> Definition:
    """Write the vectors one after another, converted to the array's dtype."""
    step = I64(bank.lanes)
    return types.none, lambda code, a, first, v: _write(array, bank, code, a, first, step, v)


@operation
def store_apart(array: Any, at: Any, step: Any, bank: Any) -> Definition:
    """The inverse of `load_bank`."""
    return types.none, lambda *values: _write(array, bank, *values)


def _prefetch(array: Any, code: Emitter, value: Any, at: Any) -> None:
    cell = code.builder.gep(code.field(array, value, "data"), [at])
    address = code.builder.bitcast(cell, cgutils.voidptr_t)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))


@operation
def prefetch(array: Any, at: Any) -> Definition:
    """Start fetching a cell that will be read soon. It may lie outside the array."""
    return types.none, functools.partial(_prefetch, array)


@operation
def load_some(array: Any, at: Any, count: Any, lanes: Any) -> Definition:
    """Up to `count` cells, and then zeros."""
    result = VectorType(array.dtype, lanes.literal_value)

    def emit(code: Emitter, value: Any, first: Any, most: Any, _: Any) -> Any:
        kept = cgutils.alloca_once(code.builder, result.machine_type)
        _copy_some(code, result, pointer_to(code, array, value, first), kept, most, is_load=True)
        return code.bank([code.builder.load(kept)])

    return result, emit


@operation
def store_some(array: Any, at: Any, count: Any, vector: Any) -> Definition:
    """Write no more than `count` cells."""
    stored = vector.of(array.dtype)

    def emit(code: Emitter, value: Any, first: Any, most: Any, given: Any) -> None:
        converted = code.convert(code.vector(given), vector, stored)
        kept = cgutils.alloca_once_value(code.builder, converted)
        _copy_some(code, stored, kept, pointer_to(code, array, value, first), most, is_load=False)

    return types.none, emit


def _copy_some(
    code: Emitter, kind: VectorType, source: Any, target: Any, count: Any, is_load: bool
) -> None:
    build, vector = code.builder, kind.machine_type
    source, target = (build.bitcast(each, vector.as_pointer()) for each in (source, target))
    is_whole = build.icmp_signed(">=", count, I64(kind.lanes))
    with build.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            build.store(build.load(source, align=1), target, align=1)
        with part:
            numbers = ir.VectorType(I64, kind.lanes)(list(range(kind.lanes)))
            mask = build.icmp_signed("<", numbers, code.splat(count, kind.lanes))
            suffix = f"v{kind.lanes}{vector.element.intrinsic_name}.p0"
            if is_load:
                arguments = (source, I32(1), mask, vector(None))
                build.store(code.call(f"llvm.masked.load.{suffix}", vector, *arguments), target)
            else:
                arguments = (build.load(source), target, I32(1), mask)
                code.call(f"llvm.masked.store.{suffix}", ir.VoidType(), *arguments)


@operation
def prefetch_each(array: Any, indices: Any, step: Any, offset: Any) -> Definition:
    """What `gather` would read."""

    def emit(code: Emitter, value: Any, *arguments: Any) -> None:
        for at in positions_of(code, indices, *arguments):
            _prefetch(array, code, value, at)

    return types.none, emit


@operation
def scatter(array: Any, indices: Any, vector: Any) -> Definition:
    """Write lane i to `array[indices[i]]`."""

    def emit(code: Emitter, value: Any, places: Any, given: Any) -> None:
        cells = code.convert(code.vector(given), vector, vector.of(array.dtype))
        for i, at in enumerate(positions_of(code, indices, places, I64(1), I64(0))):
            cell = code.builder.extract_element(cells, I32(i))
            code.builder.store(cell, pointer_to(code, array, value, at))

    return types.none, emit


@operation
def addresses(array: Any, indices: Any, step: Any) -> Definition:
    """Of `array[indices * step]`, for `load_at`. LLVM would work them out anew in each round."""
    result = types.UniTuple(types.int64, indices.lanes)  # type: ignore[attr-defined]

    def emit(code: Emitter, value: Any, given: Any, apart: Any) -> Any:
        build, opaque = code.builder, ir.FunctionType(I64, [I64])
        cells = (
            pointer_to(code, array, value, at)
            for at in positions_of(code, indices, given, apart, I64(0))
        )
        return code.bank(
            [build.asm(opaque, "", "=r,0", [build.ptrtoint(cell, I64)], True) for cell in cells]
        )

    return result, emit


def _cells_after(code: Emitter, kind: VectorType, starts: Any, offset: Any) -> list[Any]:
    build, cell = code.builder, kind.machine_type.element.as_pointer()
    return [
        build.gep(build.inttoptr(each, cell), [offset])
        for each in cgutils.unpack_tuple(build, starts)
    ]


@operation
def load_at(array: Any, starts: Any, offset: Any, lanes: Any) -> Definition:
    """A bank whose vector i lies `offset` cells after the address `starts[i]`."""
    result = VectorType(array.dtype, lanes.literal_value, len(starts))

    def emit(code: Emitter, _: Any, given: Any, cells: Any, __: Any) -> Any:
        build, vector = code.builder, result.machine_type.as_pointer()
        firsts = _cells_after(code, result, given, cells)
        return code.bank([build.load(build.bitcast(first, vector), align=1) for first in firsts])

    return result, emit


@operation
def splat_at(array: Any, starts: Any, offset: Any, lanes: Any) -> Definition:
    """As `load_at`, with each vector filled by one cell."""
    result = VectorType(array.dtype, lanes.literal_value, len(starts))

    def emit(code: Emitter, _: Any, given: Any, cells: Any, __: Any) -> Any:
        firsts = _cells_after(code, result, given, cells)
        return code.bank([code.splat(code.builder.load(first), result.lanes) for first in firsts])

    return result, emit


@operation
def store_bits(array: Any, at: Any, masks: Any) -> Definition:
    """Write the `bits` of each mask of a bank."""

    def emit(code: Emitter, value: Any, first: Any, bank: Any) -> None:
        for i, mask in enumerate(code.vectors(bank, masks)):
            cell = pointer_to(code, array, value, code.builder.add(first, I64(i)))
            code.builder.store(code.builder.bitcast(mask, ir.IntType(masks.lanes)), cell)

    return types.none, emit
