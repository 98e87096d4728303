"""Operations that work lane by lane."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing import templates
from numba.extending import lower_builtin

from truemeans.cpu.jit import FEATURES, HAS_VNNI
from truemeans.cpu.simd.vector import I16, Definition, Emitter, VectorType, operation

# The LLVM instructions for floats and for integers.
_INSTRUCTIONS = {
    operator.add: ("fadd", "add"),
    operator.iadd: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.isub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.imul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.iand: ("", "and_"),
    operator.or_: ("", "or_"),
    operator.ior: ("", "or_"),
    operator.xor: ("", "xor"),
    operator.lshift: ("", "shl"),
    operator.rshift: ("", "ashr"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _common(*operands: Any) -> VectorType:
    vectors = [operand for operand in operands if isinstance(operand, VectorType)]
    if len({(vector.dtype, vector.lanes) for vector in vectors}) != 1:
        raise TypeError(f"mismatched vectors: {operands}")
    return max(vectors, key=lambda vector: vector.count)


def _lane_by_lane(compute: Callable[..., Any], *operands: Any) -> Definition:
    """`compute(emitter, type, *vectors)`, applied to each vector of the operands."""
    kind = _common(*operands)

    def emit(code: Emitter, *values: Any) -> Any:
        banks = [code.vectors(*operand, kind) for operand in zip(values, operands, strict=True)]
        return code.bank([compute(code, kind, *group) for group in zip(*banks, strict=True)])

    return kind, emit


def _define_operator(function: Any, compute: Callable[..., Any]) -> None:
    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, _: Any) -> Any:
            if not any(isinstance(operand, VectorType) for operand in operands):
                return None
            kind = _common(*operands)
            return (kind.of(types.boolean) if function in _COMPARISONS else kind)(*operands)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lane_by_lane(compute, *signature.args)[1](Emitter(context, builder), *values)

    templates.infer_global(function)(Typing)
    lower_builtin(function, VectorType)(generate)
    lower_builtin(function, VectorType, VectorType)(generate)
    lower_builtin(function, VectorType, types.Number)(generate)
    lower_builtin(function, types.Number, VectorType)(generate)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda code, kind, *vectors: getattr(
        code.builder, for_floats if kind.is_float else for_integers
    )(*vectors)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda code, kind, left, right: code.compare(kind, symbol, left, right)


def _math(name: str) -> Callable[..., Any]:
    return lambda code, _, *vectors: code.math(name, *vectors)


for _function, _names in _INSTRUCTIONS.items():
    _define_operator(_function, _instruction(*_names))
for _function, _symbol in _COMPARISONS.items():
    _define_operator(_function, _comparison(_symbol))
_define_operator(operator.neg, _instruction("fneg", "neg"))
_define_operator(abs, _math("fabs"))


@operation
def minimum(left: Any, right: Any) -> Definition:
    """The smaller of each pair, or `right` where either is NaN."""
    return _lane_by_lane(lambda code, kind, a, b: code.pick(kind, "<", a, b), left, right)


@operation
def maximum(left: Any, right: Any) -> Definition:
    """The larger of each pair, or `right` where either is NaN."""
    return _lane_by_lane(lambda code, kind, a, b: code.pick(kind, ">", a, b), left, right)


@operation
def sqrt(vector: Any) -> Definition:
    return _lane_by_lane(_math("sqrt"), vector)


@operation
def multiply_add(left: Any, right: Any, addend: Any) -> Definition:
    """`left * right + addend`, rounded once or twice as suits the target: for filters only."""
    return _lane_by_lane(_math("fmuladd"), left, right, addend)


@operation
def fused_multiply_add(left: Any, right: Any, addend: Any) -> Definition:
    """`left * right + addend`, rounded once on every target."""
    return _lane_by_lane(_math("fma"), left, right, addend)


@operation
def where(mask: Any, chosen: Any, otherwise: Any) -> Definition:
    kind = _common(chosen, otherwise)

    def emit(code: Emitter, *values: Any) -> Any:
        operands = zip(values, (mask, chosen, otherwise), strict=True)
        banks = [code.vectors(*operand, kind) for operand in operands]
        return code.bank([code.builder.select(*group) for group in zip(*banks, strict=True)])

    return kind, emit


@operation
def cast(vector: Any, dtype: Any) -> Definition:
    result = vector.of(dtype.instance_type)
    _, emit = _lane_by_lane(lambda code, kind, v: code.convert(v, kind, result), vector)
    return result, lambda code, value, _: emit(code, value)


@operation
def reinterpret(vector: Any, dtype: Any) -> Definition:
    """The same bits, as another dtype of the same size."""
    result = vector.of(dtype.instance_type)
    _, emit = _lane_by_lane(lambda code, _, v: code.builder.bitcast(v, result.machine_type), vector)
    return result, lambda code, value, _: emit(code, value)


@operation
def dot_pairs(left: Any, right: Any, total: Any) -> Definition:
    """`total + left.low * right.low + left.high * right.high`, of int16 pairs in 16 int32 lanes."""
    compute = _dot_pairs_x86 if "avx2" in FEATURES else _dot_pairs_portable
    return _lane_by_lane(compute, left, right, total)


def _in_registers(code: Emitter, compute: Callable[..., Any], *vectors: Any) -> Any:
    """x86's own instructions take one register at a time."""
    lanes, count = 16 if "avx512bw" in FEATURES else 8, vectors[0].type.count
    parts = [
        compute(*(code.shuffle(vector, vector, range(start, start + lanes)) for vector in vectors))
        for start in range(0, count, lanes)
    ]
    return code.shuffle(parts[0], parts[-1], range(count))


def _split(code: Emitter, words: Any, bits: int) -> Any:
    return code.builder.bitcast(
        words, ir.VectorType(ir.IntType(bits), words.type.count * 32 // bits)
    )


def _vnni(code: Emitter, name: str, left: Any, right: Any, total: Any) -> Any:
    """Every LLVM takes these operands as words, and later ones then split them themselves."""
    name = f"llvm.x86.avx512.{name}.{32 * total.type.count}"
    return code.call(name, total.type, total, left, right)


def _dot_pairs_x86(code: Emitter, _: VectorType, *vectors: Any) -> Any:
    def compute(left: Any, right: Any, total: Any) -> Any:
        if HAS_VNNI:
            return _vnni(code, "vpdpwssd", left, right, total)
        name = "avx512.pmaddw.d.512" if total.type.count == 16 else "avx2.pmadd.wd"
        pairs = _split(code, left, 16), _split(code, right, 16)
        return code.builder.add(total, code.call(f"llvm.x86.{name}", total.type, *pairs))

    return _in_registers(code, compute, *vectors)


def _dot_pairs_portable(code: Emitter, kind: VectorType, left: Any, right: Any, total: Any) -> Any:
    # On NEON, LLVM turns this into widening multiply-adds (smlal).
    halves = ir.VectorType(I16, 2 * kind.lanes)
    pairs = [code.builder.bitcast(vector, halves) for vector in (left, right)]
    for start in (0, 1):
        picked = [code.shuffle(v, v, range(start, halves.count, 2)) for v in pairs]
        wide = [code.builder.sext(vector, total.type) for vector in picked]
        total = code.builder.add(total, code.builder.mul(*wide))
    return total


@operation
def dot_byte_pairs(unsigned: Any, signed: Any, total: Any) -> Definition:
    """To each int16 half of 16 int32 lanes, add two products of bytes. This needs AVX2.

    The two products' sum must fit int16. The total wraps around.
    """
    return _lane_by_lane(_dot_byte_pairs, unsigned, signed, total)


def _dot_byte_pairs(code: Emitter, _: VectorType, *vectors: Any) -> Any:
    def compute(unsigned: Any, signed: Any, total: Any) -> Any:
        name = "avx512.pmaddubs.w.512" if total.type.count == 16 else "avx2.pmadd.ub.sw"
        sums, fours = _split(code, total, 16), (_split(code, unsigned, 8), _split(code, signed, 8))
        sums = code.builder.add(sums, code.call(f"llvm.x86.{name}", sums.type, *fours))
        return code.builder.bitcast(sums, total.type)

    return _in_registers(code, compute, *vectors)


@operation
def dot_bytes(unsigned: Any, signed: Any, total: Any) -> Definition:
    """To each of 16 int32 lanes, add four products of bytes. This is quick only with VNNI."""
    return _lane_by_lane(_dot_bytes, unsigned, signed, total)


def _dot_bytes(code: Emitter, kind: VectorType, unsigned: Any, signed: Any, total: Any) -> Any:
    if HAS_VNNI:
        return _in_registers(
            code, functools.partial(_vnni, code, "vpdpbusd"), unsigned, signed, total
        )
    build = code.builder
    for byte in range(4):
        up, down = (total.type([shift] * kind.lanes) for shift in (24 - 8 * byte, 24))
        pair = build.lshr(build.shl(unsigned, up), down), build.ashr(build.shl(signed, up), down)
        total = build.add(total, build.mul(*pair))
    return total
