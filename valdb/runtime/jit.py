"""Numba's `njit`, with a cache that is never stale, is filled once and is always writable.

The cache key is a digest of all that Numba compiles into a kernel: its source file, the kernels
that it calls, and the constants and tables that it uses.
"""

import hashlib
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

import numba
import numpy as np
from numba import njit as numba_njit  # noqa: TID251
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

from valdb.runtime.cache_files import create_private_directory, lock_file
from valdb.runtime.compilation_progress import count_compiled_kernel, show_compilation

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def njit(*, cache: bool = False, **options: Any) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator like `numba.njit(**options)`, which with `cache` uses `_KernelCache`.

    If neither the installation nor the home directory is writable, the cache is in a private
    temporary directory.
    """

    def decorate(function: FunctionT) -> Any:
        kernel: Any = numba_njit(**options)(function)
        if cache and kernel is not function:  # NUMBA_DISABLE_JIT returns `function`
            with suppress(OSError, RuntimeError):
                kernel._cache = kernel_cache = _create_writable_cache(function)
                kernel.compile = kernel_cache.release_lock_on_exit()(kernel.compile)
        return kernel

    return decorate


@cache
def compute_kernel_digest(function: Callable[..., Any]) -> str:
    """Return a digest of `function` and its dependencies, which must not form a cycle."""
    names = tuple(dict.fromkeys(_iter_referenced_names(function.__code__)))
    referenced_values = [
        function.__globals__.get(name) for name in names if name != function.__name__
    ]
    digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
    for part in _iter_digest_inputs(
        (*referenced_values, function.__defaults__, *function.__annotations__.values()), names
    ):
        digest.update(part)
    return digest.hexdigest()[:16]


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that `code` and its nested functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_referenced_names(constant)


def _iter_digest_inputs(value: Any, names: tuple[str, ...]) -> Iterator[bytes]:
    """Yield the bytes that identify `value`. A module adds its members in `names`."""
    match value:
        case np.ndarray():
            yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
        case int() | float() | str() | np.generic():
            yield f"{value!r},".encode()
        case tuple():
            for element in value:
                yield from _iter_digest_inputs(element, names)
        case ModuleType() if value.__name__.startswith("valdb."):
            yield Path(str(value.__file__)).read_bytes()  # it may define intrinsics
            members = (vars(value).get(name) for name in names)
            yield from _iter_digest_inputs(
                tuple(member for member in members if not isinstance(member, ModuleType)), names
            )
        case type() if hasattr(value, "_fields"):  # kernels access named tuple fields by index
            yield from _iter_digest_inputs(tuple(value.__annotations__.items()), names)
        case _ if hasattr(value, "py_func"):
            yield compute_kernel_digest(value.py_func).encode()


class _KernelCache(FunctionCache):
    """A cache keyed by `compute_kernel_digest`, with a lock so that only one process compiles.

    Numba's cache detects changes only to the kernel's own file, and lets every process compile.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._lock_stack = ExitStack()

    def get_file_path(self, extension: str) -> Path:
        name = f"{self._impl.filename_base}.{compute_kernel_digest(self._py_func)}.{extension}"
        return Path(self.cache_path, name)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the cached overload for `sig`, or else None with the lock held for compilation."""
        name, digest = self._impl.filename_base, compute_kernel_digest(self._py_func)
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{name}.{digest}", digest)  # type: ignore[no-untyped-call]
        load: Any = super().load_overload
        if (overload := load(sig, target_context)) is None:
            if counter_path := _get_counter_path():
                self._lock_stack.enter_context(show_compilation(counter_path, name.split("-")[0]))
            # The call graph of the kernels is acyclic, so these locks cannot deadlock.
            self._lock_stack.enter_context(lock_file(self.get_file_path("lock")))
            overload = load(sig, target_context)
        if overload is None:
            for cache_file in Path(self.cache_path).glob(f"{name.rpartition('-')[0]}-*"):
                if digest not in cache_file.name:
                    with suppress(OSError):
                        cache_file.unlink()
        return overload

    def save_overload(self, sig: Any, data: Any) -> None:
        super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        if counter_path := _get_counter_path():
            count_compiled_kernel(counter_path)

    @contextmanager
    def release_lock_on_exit(self) -> Iterator[None]:
        """On exit, release the file lock and end the status display of `load_overload`."""
        with global_compiler_lock, self._lock_stack:
            yield


@cache
def _get_counter_path() -> Path | None:
    """Return the file that counts compiled kernels, or None if no cache directory is writable.

    Its name changes with the release, Python, Numba and the host, as the kernels may.
    """
    try:
        directory = _create_writable_cache(njit).cache_path
    except (OSError, RuntimeError):
        return None
    parts = version("valdb"), sys.implementation.cache_tag, numba.__version__, platform.node()
    return Path(directory, f"{'-'.join(parts)}.count")


def _create_writable_cache(function: Callable[..., Any]) -> _KernelCache:
    with suppress(RuntimeError):  # none of Numba's cache directories is writable
        return _KernelCache(function)
    numba.config.CACHE_DIR = str(create_private_directory("numba"))  # type: ignore[attr-defined]
    return _KernelCache(function)


@njit(cache=True)
def initialize_numba() -> None:
    """Do nothing. Numba initializes itself for the first kernel, so call this before a fork."""
