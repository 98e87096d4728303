"""Annotations from which a kernel's one signature is known before any call.

An array is contiguous. `F64` has one dimension of float64, `I32x2` has two of int32, and so on.
"""

import functools
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import models, register_model

from truemeans.core.types import Array

F64: TypeAlias = Annotated[Array, np.float64, 1]
F64x2: TypeAlias = Annotated[Array, np.float64, 2]
F64x3: TypeAlias = Annotated[Array, np.float64, 3]
F64x4: TypeAlias = Annotated[Array, np.float64, 4]
F32: TypeAlias = Annotated[Array, np.float32, 1]
F32x2: TypeAlias = Annotated[Array, np.float32, 2]
F32x3: TypeAlias = Annotated[Array, np.float32, 3]
I64: TypeAlias = Annotated[Array, np.int64, 1]
I64x2: TypeAlias = Annotated[Array, np.int64, 2]
I64x3: TypeAlias = Annotated[Array, np.int64, 3]
I64x4: TypeAlias = Annotated[Array, np.int64, 4]
I32: TypeAlias = Annotated[Array, np.int32, 1]
I32x2: TypeAlias = Annotated[Array, np.int32, 2]
I32x3: TypeAlias = Annotated[Array, np.int32, 3]
U32: TypeAlias = Annotated[Array, np.uint32, 1]
U32x2: TypeAlias = Annotated[Array, np.uint32, 2]
U32x3: TypeAlias = Annotated[Array, np.uint32, 3]
U16: TypeAlias = Annotated[Array, np.uint16, 1]
U16x2: TypeAlias = Annotated[Array, np.uint16, 2]
U8: TypeAlias = Annotated[Array, np.uint8, 1]
U8x2: TypeAlias = Annotated[Array, np.uint8, 2]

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
