"""The vector type, and what is needed to define an operation on it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from truemeans.cpu.jit import intrinsics

type Vector = Any  # Vectors exist only in compiled code.
type Definition = intrinsics.Definition

I16, I32, I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    """A bank of `count` vectors, each of `lanes` values."""

    def __init__(self, dtype: Any, lanes: int, count: int = 1) -> None:
        self.dtype, self.lanes, self.count = dtype, lanes, count
        super().__init__(f"Vector({dtype}, {lanes}, {count})")

    def of(self, dtype: Any) -> "VectorType":
        return VectorType(dtype, self.lanes, self.count)

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def machine_type(self) -> Any:
        if self.is_float:
            element = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        else:
            element = ir.IntType(1 if self.dtype == types.boolean else self.dtype.bitwidth)
        return ir.VectorType(element, self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.machine_type, vector.count))


class Emitter(intrinsics.Writer):
    def vectors(self, value: Any, given: Any, wanted: VectorType | None = None) -> list[Any]:
        """The vectors of a bank, repeated to match `wanted`. A scalar fills every lane."""
        wanted = wanted or given
        if not isinstance(given, VectorType):
            scalar = self.context.cast(self.builder, value, given, wanted.dtype)
            return [self.splat(scalar, wanted.lanes)] * wanted.count
        members = [self.builder.extract_value(value, i) for i in range(given.count)]
        return members * (wanted.count // given.count)

    def vector(self, value: Any) -> Any:
        return self.builder.extract_value(value, 0)

    def bank(self, vectors: Sequence[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)

    def shuffle(self, left: Any, right: Any, order: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(I32, len(order)), [I32(i) for i in order])
        return self.builder.shuffle_vector(left, right, mask)

    def splat(self, scalar: Any, lanes: int) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
        first = self.builder.insert_element(empty, scalar, I32(0))
        return self.shuffle(first, first, [0] * lanes)

    def math(self, name: str, *vectors: Any) -> Any:
        """One of LLVM's functions that exist for every vector type."""
        kind = vectors[0].type
        return self.call(f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    def compare(self, kind: VectorType, symbol: str, left: Any, right: Any) -> Any:
        if kind.is_float:
            compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        else:
            compare = self.builder.icmp_signed if kind.dtype.signed else self.builder.icmp_unsigned
        return compare(symbol, left, right)

    def pick(self, kind: VectorType, symbol: str, left: Any, right: Any) -> Any:
        """`left` where `left symbol right` holds, else (NaN included) `right`."""
        return self.builder.select(self.compare(kind, symbol, left, right), left, right)

    def convert(self, vector: Any, given: VectorType, wanted: VectorType) -> Any:
        if given.dtype == wanted.dtype:
            return vector
        widens = wanted.dtype.bitwidth > given.dtype.bitwidth
        if given.is_float and wanted.is_float:
            name = "fpext" if widens else "fptrunc"
        elif given.is_float:
            name = "fptosi"
        elif wanted.is_float:
            name = "sitofp" if given.dtype.signed else "uitofp"
        elif widens:
            name = "sext" if given.dtype.signed else "zext"
        else:
            name = "trunc"
        return getattr(self.builder, name)(vector, wanted.machine_type)


def operation(define: Callable[..., Definition]) -> Callable[..., Any]:
    return intrinsics.operation(define, Emitter)
