"""`jit`, and the object that it returns."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numfuse import _native, flags, frontend
from numfuse.backends.cpu.entry import checks_of
from numfuse.jit import failures
from numfuse.jit.compilation import Compilation
from numfuse.jit.dumping import Dump

# Compiled versions that one function keeps; the least recently used goes first.
_MAX_ENTRIES = 64
_compiling = threading.RLock()


@dataclass(frozen=True)
class Stats:
    compiles: int
    disk_hits: int
    compiled_calls: int
    fallback_calls: int


class JittedFunction(_native.Dispatcher):
    """Behaves as the function that it wraps, and compiles it for the arguments that it meets."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        super().__init__(function, self._on_miss)
        functools.update_wrapper(self, function)
        self._strict = strict
        self._history = frontend.History()
        self._compiles = 0

    def stats(self) -> Stats:
        return Stats(self._compiles, 0, self.compiled_calls, self.fallback_calls)

    def compiler_ir(self, *args: Any, stage: str = "hlo", **kwargs: Any) -> str:
        """The program for these arguments, as text, at one stage of compilation."""
        with _compiling:
            trace = frontend.trace(self.__wrapped__, args, kwargs, frontend.History())
            return Compilation(trace.module).text(stage)

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        with _compiling:
            call = {
                "positional": len(args),
                "keywords": tuple(kwargs),
                "flags_id": flags.codegen_id(),
            }
            try:
                description = self._compile(
                    frontend.trace(self.__wrapped__, args, kwargs, self._history)
                )
            except frontend.UncompilableError as refusal:
                if self._strict:
                    raise
                description = {"address": 0, "steps": refusal.steps}
            for stale in self.entries[_MAX_ENTRIES - 1 :]:
                self.remove_entry(stale)
            self.add_entry(_native.Entry(**call, **description))
            return True

    def _compile(self, trace: frontend.Trace) -> dict[str, Any]:
        module = trace.module
        compilation = Compilation(module, Dump(module.name) if flags.xla_dump_to else None)
        loaded = compilation.load()
        self._compiles += 1
        saved = failures.written_before_restart(compilation.optimized)
        registers = zip(module.body.params, trace.registers, strict=True)
        checks = list(map(failures.failure_of, checks_of(compilation.optimized)))
        return {
            "address": loaded.address,
            "keepalive": loaded.library,
            "steps": trace.steps,
            "snapshot": [register for param, register in registers if param in saved],
            "outputs": trace.outputs,
            "result": trace.result,
            "on_error": functools.partial(failures.exception, checks),
            "name": module.name,
        }


def jit(function: Callable[..., Any] | None = None, *, strict: bool = False) -> Any:
    """Compiles a NumPy function. What cannot be compiled runs as it is, or raises if `strict`."""
    if function is None:
        return functools.partial(jit, strict=strict)
    return JittedFunction(function, strict)
