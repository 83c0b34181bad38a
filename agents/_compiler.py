"""Numba's compiler, arranged so that a kernel with many helpers compiles several times faster.

By default every function is optimised and turned into machine code on its own, and again inside each of its
callers. Here a helper only becomes LLVM's IR, and a kernel is optimised once, with all its helpers in it.
Other functions that Numba compiles, such as a user's own, are left as they are.
"""

# mypy: disable-error-code="no-untyped-call, method-assign, assignment"

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from numba import types
from numba.core import codegen, compiler, errors, registry, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from ..envs.progress import task
from ._lowering import Lower

#: Each of these walks the code for something that kernels do without: closures (so comprehensions), `with`,
#: `raise` of a computed message, fused array expressions, and literal types.
_SKIPPED = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)
_find_signature = types.Function.get_call_type
_signatures: dict[Any, Any] = {}


class _KernelCode(codegen.JITCodeLibrary):
    """A kernel's IR, which is linked with that of all that it calls, and then optimised."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        # The linker keeps only what has been called for, so callers go first.
        self._linking_libraries = list(reversed(_callees(self, {})))
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperCode(_KernelCode):
    """A helper's IR. It has no machine code of its own, so no address, and no environment to store there."""

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


def _callees(code: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add all that `code` calls to `found`, each after all that it calls itself."""
    for callee in code._linking_libraries:
        if callee not in found:
            if isinstance(callee, _HelperCode):
                _callees(callee, found)
            found[callee] = None
    return found


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "quantal_lowering"
    lowering_class = Lower


class KernelCompiler(compiler.Compiler):
    """Numba's `pipeline_class` for a kernel."""

    code = _KernelCode

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _SKIPPED
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with task("Compiling, only once"), _shortcuts():
            return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    """The same for a helper."""

    code = _HelperCode


class Helper(registry.CPUDispatcher):
    """A helper. It is compiled once for all whole numbers, and not again for each constant passed to it."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def __call__(self, *args: Any, **kws: Any) -> Any:
        raise TypeError(f"{self.py_func.__name__} is a helper, so only a kernel can call it")


@contextmanager
def _shortcuts() -> Iterator[None]:
    """Remember signatures, and put off collecting garbage. No other thread can compile meanwhile."""
    collecting, finder = gc.isenabled(), types.Function.get_call_type
    try:
        gc.disable()
        types.Function.get_call_type = _remembered
        yield
    finally:
        types.Function.get_call_type = finder
        if collecting:
            gc.enable()


def _remembered(function: Any, context: Any, args: Any, kws: Any) -> Any:
    """The signature of a call. For an operator or a built-in, Numba tries dozens of templates each time."""
    if kws or getattr(function.typing_key, "__module__", None) not in ("_operator", "builtins"):
        return _find_signature(function, context, args, kws)
    key = (function, *args)
    if key not in _signatures:
        try:
            _signatures[key] = _find_signature(function, context, args, kws)
        except errors.TypingError as error:  # Numba also tries each operator on constants, and most refuse.
            _signatures[key] = str(error)
    if isinstance(_signatures[key], str):
        raise errors.TypingError(_signatures[key])
    return _signatures[key]
