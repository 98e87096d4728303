"""Operations on int64 cells that threads share. All threads see them happen in one order."""

from typing import Any

from numba.core import types

from truemeans.cpu.simd.memory import pointer_to
from truemeans.cpu.simd.vector import Definition, Emitter, operation

ORDER = "seq_cst"


@operation
def shared(array: Any, at: Any) -> Definition:
    """The cell, read afresh."""

    def emit(code: Emitter, value: Any, position: Any) -> Any:
        return code.builder.load_atomic(pointer_to(code, array, value, position), ORDER, 8)

    return types.int64, emit


def _update(name: str, array: Any) -> Definition:
    def emit(code: Emitter, value: Any, position: Any, operand: Any) -> Any:
        return code.builder.atomic_rmw(
            name, pointer_to(code, array, value, position), operand, ORDER
        )

    return types.int64, emit


@operation
def exchange(array: Any, at: Any, new: Any) -> Definition:
    """Gives what the cell held before, as do the next two."""
    return _update("xchg", array)


@operation
def add_to(array: Any, at: Any, amount: Any) -> Definition:
    return _update("add", array)


@operation
def lower_to(array: Any, at: Any, most: Any) -> Definition:
    return _update("min", array)


@operation
def replace_if(array: Any, at: Any, old: Any, new: Any) -> Definition:
    """Whether the cell still held `old`, and so was replaced."""

    def emit(code: Emitter, value: Any, position: Any, *pair: Any) -> Any:
        outcome = code.builder.cmpxchg(pointer_to(code, array, value, position), *pair, ORDER)
        return code.builder.extract_value(outcome, 1)

    return types.boolean, emit
