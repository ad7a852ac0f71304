"""How numba compiles Golem's kernels. Whatever is turned off here would lengthen the first run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from numba import njit

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher

F = TypeVar("F", bound=Callable[..., Any])

# With this error model a division is not checked for zero.
_ALWAYS: dict[str, Any] = {"no_cfunc_wrapper": True, "error_model": "numpy"}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, **_ALWAYS}


def kernel(function: F, **options: Any) -> "Dispatcher[F]":
    """Compile a function on its first call, keep it on disk, and run it without the GIL."""
    compiled: Dispatcher[F] = njit(function, cache=True, nogil=True, **_ALWAYS, **options)
    return compiled


def inner(function: F, **options: Any) -> "Dispatcher[F]":
    """Compile a function into the kernels that call it. Python cannot call it."""
    compiled: Dispatcher[F] = njit(function, **_INNER, **options)
    return compiled
