"""Holds a thread to the floating-point arithmetic that our sums and bounds assume."""

import contextlib
import sys
from collections.abc import Iterator

# Not written into the test below, where Python would work out the answers once, when compiling.
_SMALLEST, _ONE, _UNDER_HALF_A_STEP = 5e-324, 1.0, 2.0**-55
BYTES_FOR_AN_ENVIRONMENT = 128  # More than any C library's fenv_t.


def has_standard_arithmetic() -> bool:
    return _SMALLEST * _ONE > 0 and _ONE + _UNDER_HALF_A_STEP == _ONE - _UNDER_HALF_A_STEP


@contextlib.contextmanager
def standard_arithmetic() -> Iterator[None]:
    """Round to nearest, and keep tiny numbers.

    PyTorch, and anything built with -ffast-math, can tell the processor to flush those to zero.
    """
    if has_standard_arithmetic():
        yield
        return
    import ctypes

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    library.fegetenv(callers := ctypes.create_string_buffer(BYTES_FOR_AN_ENVIRONMENT))
    # C's FE_DFL_ENV is a macro, which each system spells in its own way.
    if sys.platform == "darwin":
        library.fesetenv(ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")))
    elif sys.platform == "win32":
        library._fpreset()
    else:
        library.fesetenv(ctypes.c_void_p(-1))
    try:
        yield
    finally:
        library.fesetenv(callers)
