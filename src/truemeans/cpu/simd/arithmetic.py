"""Operations that work lane by lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing import templates
from numba.extending import lower_builtin

from truemeans.cpu.jit import FEATURES
from truemeans.cpu.simd.vector import I16, I32, Definition, Emitter, VectorType, operation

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


def _dot_pairs_x86(code: Emitter, kind: VectorType, left: Any, right: Any, total: Any) -> Any:
    lanes = 16 if "avx512bw" in FEATURES else 8
    words, halves = ir.VectorType(I32, lanes), ir.VectorType(I16, 2 * lanes)
    parts = []
    for start in range(0, kind.lanes, lanes):
        a, b, sums = (code.shuffle(v, v, range(start, start + lanes)) for v in (left, right, total))
        a, b = code.builder.bitcast(a, halves), code.builder.bitcast(b, halves)
        if FEATURES & {"avx512vnni", "avxvnni"}:
            parts.append(code.call(f"llvm.x86.avx512.vpdpwssd.{32 * lanes}", words, sums, a, b))
        else:
            name = "llvm.x86.avx512.pmaddw.d.512" if lanes == 16 else "llvm.x86.avx2.pmadd.wd"
            parts.append(code.builder.add(sums, code.call(name, words, a, b)))
    return code.shuffle(parts[0], parts[-1], range(kind.lanes))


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


def _dot_byte_pairs(code: Emitter, kind: VectorType, unsigned: Any, signed: Any, total: Any) -> Any:
    build, lanes, parts = code.builder, 8, []
    halves, quarters = ir.VectorType(I16, 2 * lanes), ir.VectorType(ir.IntType(8), 4 * lanes)
    for start in range(0, kind.lanes, lanes):
        a, b, sums = (
            code.shuffle(v, v, range(start, start + lanes)) for v in (unsigned, signed, total)
        )
        a, b = build.bitcast(a, quarters), build.bitcast(b, quarters)
        products = code.call("llvm.x86.avx2.pmadd.ub.sw", halves, a, b)
        parts.append(build.bitcast(build.add(build.bitcast(sums, halves), products), sums.type))
    return code.shuffle(parts[0], parts[-1], range(kind.lanes))
