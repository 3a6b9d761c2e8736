"""The one place where Numba is configured.

Kernels are compiled without ``fastmath``, so every operation rounds as IEEE 754 says and the
result does not depend on the processor's vector width. They cannot allocate arrays (callers pass
them in), which spares each call Numba's reference counting.
"""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import codegen, config, event
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_log = logging.getLogger("tetrasim")
_PACKAGE = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(rb"^from tetrasim\.([\w.]+) import", re.MULTILINE)


def register_lanes() -> int:
    """How many floats fill a vector register of the processor that Numba compiles for, at least 8."""
    named = config.CPU_FEATURES  # NUMBA_CPU_FEATURES
    features = codegen.get_host_cpu_features() if named is None else named
    return 16 if "+avx512f" in features.split(",") else 8


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found nowhere to write: compile in each process
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def step(function: Function) -> Function:
    """Mark a function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Mark a short `step` whose vectors should stay in the caller's registers."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


class _Announcer(event.Listener):
    """Says once why the first run is slow. The user's own compiled code is not our business."""

    said = False

    def on_start(self, compiling: Any) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("tetrasim.") and not self.said:
            self.said = True
            _log.warning("Compiling for this processor; later runs start at once.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Cache(FunctionCache):
    """Numba's cache, which on its own misses changes to code called from another file.

    This extends private parts of Numba, which is why its version has an upper bound.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, a third of our start-up. Code that
        # allocates nothing needs none of it to run.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run time, not this run its result
            super().save_overload(sig, data)


@functools.cache
def _source_digest(source: Path) -> str:
    """Hash a module and all of ours that it imports, as ``from tetrasim.a.b import ...``."""
    digest = hashlib.sha256()
    sources = [source]
    for path in sources:
        text = path.read_bytes()
        digest.update(text)
        for name in _OWN_IMPORT.findall(text):
            module = _PACKAGE.joinpath(*name.decode().split("."))
            found = module / "__init__.py" if module.is_dir() else module.with_suffix(".py")
            if found not in sources:
                sources.append(found)
    return digest.hexdigest()
