"""Decides, for a function that is not strict, which misses are worth a trace and a compilation."""

from __future__ import annotations

from collections import deque

from numfuse import _native, flags
from numfuse.jit.guards import Call, Signature, matches
from numfuse.jit.overruns import Overruns

# TensorFlow's rule: megamorphic after more compilations than this, with fewer runs for each.
_MEGAMORPHIC_COMPILES, _MEGAMORPHIC_RUNS = 10, 50
# Traces in a row that may lead to no code before they are spaced out.
_FREE_TRACES = 32
# The widest spacing, as a power of two of calls: a trace of 5 ms then adds under 0.1 us to each.
_WIDEST_SPACING = 16


class Policy:
    def __init__(self) -> None:
        self._compiles = 0  # Those that count towards being megamorphic.
        self._fruitless = 0
        self.overruns = Overruns()
        self._flags_ids: set[int] = set()  # Under which something has been compiled.
        self._requested: deque[_native.Entry] = deque(maxlen=_FREE_TRACES)

    def megamorphism(self, runs: int) -> str | None:
        """If the function is to compile no new signature, the reason."""
        if self.overruns.stop_new_signatures():
            return f"it was too large to compile in {self.overruns.calls} calls"
        often = self._compiles > _MEGAMORPHIC_COMPILES and runs < _MEGAMORPHIC_RUNS * self._compiles
        if often and flags.tf_xla_enable_lazy_compilation:
            return f"it was compiled {self._compiles} times in {runs} calls"
        return None

    def defers(self, signature: Signature, call: Call) -> bool:
        """Records a request, and says whether it must be repeated before it is granted."""
        lazy = flags.tf_xla_enable_lazy_compilation and not flags.tf_xla_async_compilation
        if not lazy or signature.flags_id not in self._flags_ids:
            return False
        if earlier := next((entry for entry in self._requested if matches(entry, call)), None):
            self._requested.remove(earlier)
            return False
        self._requested.append(signature.entry())
        return True

    def note_compile(self, signature: Signature, only_sizes_changed: bool) -> None:
        new_flags = bool(self._flags_ids) and signature.flags_id not in self._flags_ids
        self._compiles += not (only_sizes_changed or new_flags)
        self._flags_ids.add(signature.flags_id)
        self._fruitless = 0

    def note_fruitless_trace(self) -> int:
        """Gives the number of misses to pass over before the next trace."""
        self._fruitless += 1
        return (1 << min(max(self._fruitless - _FREE_TRACES, 0), _WIDEST_SPACING)) - 1
