"""Annotations from which a kernel's one signature is known before any call.

An array is contiguous. `F64` has one dimension of float64, `I32x2` has two of int32, and so on.
"""

import functools
from typing import Annotated, Any, TypeAliasType, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import models, register_model

from truemeans.core.types import Array

type F64 = Annotated[Array, np.float64, 1]
type F64x2 = Annotated[Array, np.float64, 2]
type F64x3 = Annotated[Array, np.float64, 3]
type F64x4 = Annotated[Array, np.float64, 4]
type F32 = Annotated[Array, np.float32, 1]
type F32x2 = Annotated[Array, np.float32, 2]
type F32x3 = Annotated[Array, np.float32, 3]
type I64 = Annotated[Array, np.int64, 1]
type I64x2 = Annotated[Array, np.int64, 2]
type I64x3 = Annotated[Array, np.int64, 3]
type I64x4 = Annotated[Array, np.int64, 4]
type I32 = Annotated[Array, np.int32, 1]
type I32x2 = Annotated[Array, np.int32, 2]
type I32x3 = Annotated[Array, np.int32, 3]
type U32 = Annotated[Array, np.uint32, 1]
type U32x2 = Annotated[Array, np.uint32, 2]
type U32x3 = Annotated[Array, np.uint32, 3]
type U16 = Annotated[Array, np.uint16, 1]
type U16x2 = Annotated[Array, np.uint16, 2]
type U8 = Annotated[Array, np.uint8, 1]
type U8x2 = Annotated[Array, np.uint8, 2]

_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}


class _Bundle(types.NamedTuple):  # type: ignore[misc]
    """It is passed whole. Numba would take it apart at each call, which is slow to compile."""


@register_model(_Bundle)
class _BundleModel(models.TupleModel):  # type: ignore[misc]
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, _: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def annotations_of(owner: Any) -> list[Any]:
    hints = get_type_hints(owner, include_extras=True)
    return [hint for name, hint in hints.items() if name != "return"]


@functools.cache
def numba_type(hint: Any) -> Any:
    if isinstance(hint, TypeAliasType):
        return numba_type(hint.__value__)
    if get_origin(hint) is Annotated:
        dtype, dimensions = hint.__metadata__
        return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")
    if get_origin(hint) is tuple:
        return types.BaseTuple.from_types([numba_type(each) for each in get_args(hint)])
    if issubclass(hint, tuple):
        return _Bundle([numba_type(each) for each in annotations_of(hint)], hint)
    return next(kind for scalar, kind in _SCALARS.items() if issubclass(hint, scalar))


def suits(value: Any, kind: Any) -> bool:
    """Kernels trust their arguments, so tests ask this of each."""
    if isinstance(kind, types.BaseTuple):
        return len(value) == len(kind) and all(map(suits, value, kind))
    if isinstance(kind, types.Array):
        found = (value.dtype.name, value.ndim, value.flags.c_contiguous)
        return found == (kind.dtype.name, kind.ndim, True)
    return isinstance(value, int | np.integer | np.bool_) or (
        kind == types.float64 and isinstance(value, float | np.floating)
    )
