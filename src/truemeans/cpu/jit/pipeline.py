"""A leaner way through Numba's compiler. It uses internals, and `kernels` can do without it.

Numba would optimise each helper and turn it into machine code, only to inline it. Here that is done
once, for the whole kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes, types
from numba.core.registry import cpu_target

from truemeans.cpu.jit.intrinsics import Definition, operation

# Kernels use no closures, contexts, dynamic errors, literals that vary or array expressions.
NEEDLESS_PASSES = {
    *("with_lifting", "inline_closure_likes", "Rewrite dynamic raises", "inline_inlinables"),
    *("make_function_op_code_to_jit_function", "find_literally", "literal_unroll"),
    *("LiteralPropagation", "inline_overloads", "nopython_rewrites", "dead_branch_prune"),
}


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # Kernels are vectorised by hand. Unrolling their short loops slows them, and the compiler.
        self.function.attributes.add("optsize")
        # The whole module is optimised later. `_optimize_functions` would be a first round.
        self.library._optimize_functions = _skip

    def delvar(self, name: str) -> None:
        """Kernels count no references."""


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "truemeans_lowering"
    lowering_class = _Lower


class Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step.name() not in NEEDLESS_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


def _skip(*_: Any) -> None:
    pass


@functools.cache
def _lowered(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """As LLVM's code, neither optimised nor assembled."""
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.nrt, flags.error_model = True, False, "numpy"
    library = context.codegen().create_library(function.__qualname__)
    library._optimize_final_module = _skip
    library._finalize_final_module = lambda: setattr(library, "_finalized", True)
    return compiler.compile_extra(
        context.typing_context, context, function, kinds, None, flags, {}, library, Compiler
    )


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def define(*given: Any) -> Definition:
        kinds = tuple(map(types.unliteral, given))  # type: ignore[attr-defined]
        helper = _lowered(function, kinds)

        def emit(code: Any, *values: Any) -> Any:
            context, builder = code.context, code.builder
            context.add_linking_libs([helper.library])
            values = tuple(map(functools.partial(context.cast, builder), values, given, kinds))
            return context.call_internal(builder, helper.fndesc, helper.signature, values)

        return helper.signature.return_type, emit

    return operation(define)
