"""Operations that build vectors, or move values across lanes."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types

from truemeans.cpu.jit import FEATURES
from truemeans.cpu.simd.vector import I64, Definition, Emitter, VectorType, operation

REGISTER_BITS = 512 if "avx512bw" in FEATURES else 256


@operation
def splat(scalar: Any, lanes: Any) -> Definition:
    result = VectorType(getattr(scalar, "literal_type", scalar), lanes.literal_value)
    return result, lambda code, value, _: code.bank(code.vectors(value, scalar, result))


@operation
def repeat(vector: Any, count: Any) -> Definition:
    """A bank of `count` copies."""
    result = VectorType(vector.dtype, vector.lanes, count.literal_value)
    return result, lambda code, value, _: code.bank(code.vectors(value, vector, result))


@operation
def lane_numbers(dtype: Any, lanes: Any) -> Definition:
    """0, 1, 2 and so on."""
    result = VectorType(dtype.instance_type, lanes.literal_value)
    numbers = ir.Constant(result.machine_type, list(range(result.lanes)))
    return result, lambda code, *_: code.bank([numbers])


@operation
def lane(vector: Any, index: Any) -> Definition:
    return vector.dtype, lambda code, v, i: code.builder.extract_element(code.vector(v), i)


@operation
def bits(mask: Any) -> Definition:
    """An integer whose bit i is lane i of the mask."""

    def emit(code: Emitter, value: Any) -> Any:
        packed = code.builder.bitcast(code.vector(value), ir.IntType(mask.lanes))
        return code.builder.zext(packed, I64)

    return types.int64, emit


@operation
def mask_of(integer: Any, lanes: Any) -> Definition:
    """The inverse of `bits`."""
    result = VectorType(types.boolean, lanes.literal_value)

    def emit(code: Emitter, value: Any, _: Any) -> Any:
        packed = code.builder.trunc(value, ir.IntType(result.lanes))
        return code.bank([code.builder.bitcast(packed, result.machine_type)])

    return result, emit


@operation
def count_bits(integer: Any) -> Definition:
    return types.int64, lambda code, value: code.builder.ctpop(value)


@operation
def lowest_bit(integer: Any) -> Definition:
    """The position of the lowest bit that is set."""
    return types.int64, lambda code, value: code.builder.cttz(value, ir.IntType(1)(0))


def _add(code: Emitter, kind: VectorType, left: Any, right: Any) -> Any:
    return (code.builder.fadd if kind.is_float else code.builder.add)(left, right)


def _halve(code: Emitter, combine: Callable[..., Any], vector: Any) -> Any:
    half = vector.type.count // 2
    return combine(*(code.shuffle(vector, vector, range(at, at + half)) for at in (0, half)))


def _reduction(vector: Any, combine: Callable[..., Any]) -> Definition:
    def emit(code: Emitter, value: Any) -> Any:
        value = code.vector(value)
        while value.type.count > 1:
            value = _halve(code, functools.partial(combine, code, vector), value)
        return code.builder.extract_element(value, I64(0))

    return vector.dtype, emit


@operation
def lane_sum(vector: Any) -> Definition:
    return _reduction(vector, _add)


@operation
def lane_min(vector: Any) -> Definition:
    return _reduction(vector, lambda code, kind, a, b: code.pick(kind, "<", a, b))


@operation
def lane_max(vector: Any) -> Definition:
    return _reduction(vector, lambda code, kind, a, b: code.pick(kind, ">", a, b))


@operation
def bank_sum(total: Any, bank: Any) -> Definition:
    """`total` plus the bank's vectors, added one after another."""

    def emit(code: Emitter, first: Any, others: Any) -> Any:
        add = functools.partial(_add, code, bank)
        return code.bank([functools.reduce(add, code.vectors(others, bank), code.vector(first))])

    return total, emit


@operation
def bank_min(least: Any, bank: Any) -> Definition:
    """Lane by lane, the least of `least` and the bank's vectors."""

    def emit(code: Emitter, first: Any, others: Any) -> Any:
        vectors = code.vectors(others, bank)
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [code.pick(bank, "<", *pair) for pair in pairs]
        return code.bank([code.pick(bank, "<", vectors[0], code.vector(first))])

    return least, emit


@operation
def first_least(best: Any, bank: Any, names: Any) -> Definition:
    """Update `best = (least, name)` with each vector i of the bank, whose name is `names[i]`."""

    def emit(code: Emitter, pair: Any, vectors: Any, name_vector: Any) -> Any:
        build = code.builder
        least, name = (code.vector(build.extract_value(pair, i)) for i in (0, 1))
        for i, vector in enumerate(code.vectors(vectors, bank)):
            own = code.splat(build.extract_element(code.vector(name_vector), I64(i)), bank.lanes)
            name = build.select(code.compare(bank, "<", vector, least), own, name)
            least = code.pick(bank, "<", vector, least)
        return code.context.make_tuple(build, best, [code.bank([least]), code.bank([name])])

    return best, emit


def _exchange(code: Emitter, vectors: list[Any], step: int) -> list[tuple[Any, Any]]:
    """For each vector i without the bit `step`: vectors i and i + step, that bit transposed."""
    lanes = vectors[0].type.count
    low = [lanes + i - step if i & step else i for i in range(lanes)]
    orders = (low, [i + step for i in low])
    return [
        (
            code.shuffle(a, vectors[i + step], orders[0]),
            code.shuffle(a, vectors[i + step], orders[1]),
        )
        for i, a in enumerate(vectors)
        if not i & step
    ]


@operation
def transpose(bank: Any) -> Definition:
    """Of a square bank: lane j of vector i becomes lane i of vector j."""

    def emit(code: Emitter, value: Any) -> Any:
        vectors = code.vectors(value, bank)
        for step in (1 << bit for bit in range(bank.lanes.bit_length() - 1)):
            firsts = [i for i in range(bank.lanes) if not i & step]
            for i, pair in zip(firsts, _exchange(code, vectors, step), strict=True):
                vectors[i], vectors[i + step] = pair
        return code.bank(vectors)

    return bank, emit


def _reduction_of_each(bank: Any, combine: Callable[..., Any]) -> Definition:
    def emit(code: Emitter, value: Any) -> Any:
        both = functools.partial(combine, code, bank)
        vectors = code.vectors(value, bank)
        # Halving is free while a vector spans several registers. Within one, it wastes lanes.
        while vectors[0].type.count > max(bank.count, REGISTER_BITS // bank.dtype.bitwidth):
            vectors = [_halve(code, both, vector) for vector in vectors]
        while len(vectors) > 1:
            vectors = [both(*pair) for pair in _exchange(code, vectors, len(vectors) // 2)]
        while vectors[0].type.count > bank.count:
            vectors = [_halve(code, both, vectors[0])]
        return code.bank(vectors)

    return VectorType(bank.dtype, bank.count), emit


@operation
def min_of_each(bank: Any) -> Definition:
    """A vector whose lane i is the least value in vector i of the bank."""
    return _reduction_of_each(bank, lambda code, kind, a, b: code.pick(kind, "<", a, b))


@operation
def sum_of_each(bank: Any) -> Definition:
    """For integers, as the order of addition depends on the target."""
    return _reduction_of_each(bank, _add)


@operation
def permute(vector: Any, places: Any) -> Definition:
    """Lane i is lane `places[i]` of the vector."""

    def emit(code: Emitter, values: Any, order: Any) -> Any:
        build, result = code.builder, vector.machine_type(None)
        if "avx2" in FEATURES and vector == places == VectorType(types.int32, 8):
            given = code.vector(values), code.vector(order)
            return code.bank([code.call("llvm.x86.avx2.permd", result.type, *given)])
        for i in map(I64, range(vector.lanes)):
            cell = build.extract_element(
                code.vector(values), build.extract_element(code.vector(order), i)
            )
            result = build.insert_element(result, cell, i)
        return code.bank([result])

    return vector, emit
