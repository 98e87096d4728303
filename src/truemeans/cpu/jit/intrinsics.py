"""Functions for kernels that write LLVM's code themselves."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from truemeans.cpu.layout import OWN_ALIGNMENT

type Definition = tuple[Any, Callable[..., Any]]

I64 = ir.IntType(64)
TASK_FUNCTION = ir.FunctionType(ir.VoidType(), [I64] * 4)


class Writer:
    """Writes the code of one operation."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def field(self, array: Any, value: Any, name: str) -> Any:
        """Of an array: "data" or "nitems"."""
        return self.builder.extract_value(value, self.place_of(array, name))

    def place_of(self, array: Any, name: str) -> int:
        return int(self.context.data_model_manager[array].get_field_position(name))


def operation(
    define: Callable[..., Definition], writer: type[Writer] = Writer
) -> Callable[..., Any]:
    """Turn `define(*argument_types) -> (result_type, emit)` into a function for kernels.

    `emit(writer, *values)` writes the code.
    """

    @functools.wraps(define)
    def typer(_: Any, *argument_types: Any) -> Any:
        result, emit = define(*argument_types)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            value = emit(writer(context, builder), *values)
            return context.get_dummy_value() if result == types.none else value

        return result(*argument_types), generate

    # Numba reads the parameters from the signature, and expects a typing context first.
    names = ["typing_context", *inspect.signature(define).parameters]
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names
    ]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return intrinsic(prefer_literal=True)(typer)  # type: ignore[no-any-return]


@operation
def call_at(address: Any, first: Any, second: Any, third: Any, fourth: Any) -> Definition:
    """Call a C function of up to four whole numbers."""

    def emit(code: Writer, *values: Any) -> None:
        given = (address, first, second, third, fourth)
        cast = functools.partial(code.context.cast, code.builder, toty=types.int64)
        function, *arguments = map(cast, values, given)
        code.builder.call(code.builder.inttoptr(function, TASK_FUNCTION.as_pointer()), arguments)

    return types.none, emit


@operation
def invoke(task: Any, worker: Any, span: Any) -> Definition:
    """Run a `Task` on a span. The two are compiled apart."""

    def emit(code: Writer, record: Any, number: Any, pair: Any) -> None:
        build = code.builder
        function = build.load(build.inttoptr(record, TASK_FUNCTION.as_pointer().as_pointer()))
        build.call(function, [record, number, *cgutils.unpack_tuple(build, pair, 2)])

    return types.none, emit


@operation
def own(space: Any, worker: Any) -> Definition:
    """A worker's copy of an array from `each_thread`, or of a tuple of such arrays."""

    def shifted(code: Writer, kind: Any, value: Any, number: Any) -> Any:
        build = code.builder
        if isinstance(kind, types.BaseTuple):
            for i, member in enumerate(kind):
                moved = shifted(code, member, build.extract_value(value, i), number)
                value = build.insert_value(value, moved, i)
            return value
        data, count = code.field(kind, value, "data"), code.field(kind, value, "nitems")
        size = build.add(build.mul(count, I64(kind.dtype.bitwidth // 8)), I64(OWN_ALIGNMENT - 1))
        offset = build.mul(build.and_(size, I64(-OWN_ALIGNMENT)), number)
        start = build.bitcast(
            build.gep(build.bitcast(data, cgutils.voidptr_t), [offset]), data.type
        )
        return build.insert_value(value, start, code.place_of(kind, "data"))

    return space, lambda code, value, number: shifted(code, space, value, number)


def recorder(body: Any) -> Callable[..., Any]:
    """An operation that writes a record: the address of a function, and then some arguments.

    That function calls `body(worker, span, *arguments)`. The operation gives the record's address.
    """
    span_type = types.UniTuple(types.int64, 2)

    def write_function(code: Writer, arguments: Any, layout: Any) -> Any:
        context, module = code.context, code.builder.module
        callee = context.typing_context.resolve_value_type(body)
        given = (types.int64, span_type, *arguments)
        signature = callee.get_call_type(context.typing_context, given, {})
        # The inner function follows Numba's convention, by which the body may report an error.
        numbers = (types.int64,) * 4
        inner = ir.Function(module, context.call_conv.get_function_type(types.none, numbers), "run")
        build = ir.IRBuilder(inner.append_basic_block())
        record, worker, *span = context.call_conv.decode_arguments(build, numbers, inner)
        stored = build.extract_value(build.load(build.inttoptr(record, layout.as_pointer())), 1)
        values = [worker, cgutils.pack_array(build, span), *cgutils.unpack_tuple(build, stored)]
        context.get_function(callee, signature)(build, values)
        context.call_conv.return_native_none(build)

        outer = ir.Function(module, TASK_FUNCTION, f"task_{body.__name__}")
        build = ir.IRBuilder(outer.append_basic_block())
        status, _ = context.call_conv.call_function(build, inner, types.none, numbers, outer.args)
        with cgutils.if_unlikely(build, status.is_error):  # Only bounds checking raises any.
            Writer(context, build).call("llvm.trap", ir.VoidType())
        build.ret_void()
        inner.linkage = outer.linkage = "internal"
        inner.attributes.add("alwaysinline")
        outer.attributes.add("optsize")
        return outer

    @operation
    def write_record(record: Any, arguments: Any) -> Definition:
        def emit(code: Writer, array: Any, values: Any) -> Any:
            build, start = code.builder, code.field(record, array, "data")
            layout = ir.LiteralStructType([TASK_FUNCTION.as_pointer(), values.type])
            content = build.insert_value(layout(None), write_function(code, arguments, layout), 0)
            build.store(
                build.insert_value(content, values, 1), build.bitcast(start, layout.as_pointer())
            )
            return build.ptrtoint(start, I64)

        return types.int64, emit

    return write_record
