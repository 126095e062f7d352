"""Gets loaded machine code for a module: from the disk cache, or else from the compiler."""

from __future__ import annotations

import builtins
import contextlib
import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse import flags
from numfuse.backends.cpu import loader
from numfuse.backends.cpu.loader import Import, Loaded, UfuncLoop
from numfuse.jit import activity, custom_passes, exclusion
from numfuse.jit.cache_key import Fingerprint, is_package_unchanged
from numfuse.jit.disk_cache import DiskCache
from numfuse.jit.failures import Failure
from numfuse.jit.faults import reaching_caller


class Executable(NamedTuple):
    code: bytes  # An object file.
    imports: Mapping[str, Import]
    failures: Sequence[Failure]  # By the number of the check.
    saved: Sequence[int]  # Positions of the parameters that a restart must find unchanged.
    # Whether passes added checks that may restart a call which would have succeeded.
    speculates: bool
    report_profile: Callable[[], None] | None = None
    ptx: str | None = None  # The kernels that the code launches, if it uses a GPU.

    def load(self) -> Loaded:
        if self.ptx is None:
            return loader.load(self.code, self.imports)
        from numfuse.backends.cuda import runtime

        with reaching_caller():
            return runtime.load(self.code, self.imports, self.ptx)


class Built(NamedTuple):
    executable: Executable
    loaded: Loaded
    digest: bytes  # Of the HLO.
    from_disk: bool
    externals: Iterable[object] = ()  # That the HLO refers to.


def obtain(fingerprint: Fingerprint, name: str, flags_id: int) -> Built | None:
    """None if the flags are no longer those with `flags_id`, so that the code cannot be trusted."""
    cache, key = _cache_for(fingerprint)
    if key and (payload := cache.read(key)):
        try:
            executable = _decode(payload, fingerprint)
            loaded = executable.load()
            built = Built(executable, loaded, fingerprint.digest, True, fingerprint.externals)
            return built if flags.codegen_id() == flags_id else None
        except Exception as error:
            activity.log("an entry of the disk cache did not load: %r", error)

    def compile_module() -> Executable:
        from numfuse.jit.compilation import for_device

        device, module = fingerprint.device, fingerprint.module
        return for_device(device, module, name, fingerprint.speculate).executable()

    executable = exclusion.on_deep_stack(compile_module)
    if flags.codegen_id() != flags_id:
        return None
    loaded = executable.load()
    # Code that needs something that another process could not find is simply not kept.
    with contextlib.suppress(LookupError, OSError):
        if key and is_package_unchanged():
            cache.write(key, _encode(executable, fingerprint))
    return Built(executable, loaded, fingerprint.digest, False, fingerprint.externals)


def _cache_for(fingerprint: Fingerprint) -> tuple[DiskCache, str | None]:
    folder = flags.tf_xla_persistent_cache_directory
    cache = DiskCache(folder, flags.tf_xla_persistent_cache_read_only)
    # Each of these wants the compiler to run.
    watched = flags.xla_hlo_profile or dump_destination() or custom_passes.REGISTERED
    with contextlib.suppress(OSError):
        return cache, fingerprint.cache_key() if folder and not watched else None
    return cache, None


def dump_destination() -> str:
    """As in XLA, asking for a format but for no folder means standard output."""
    asked = flags.xla_dump_hlo_as_text or flags.xla_dump_hlo_as_dot or flags.xla_dump_hlo_pass_re
    return str(flags.xla_dump_to or ("-" if asked else ""))


# Where to find by name what passes may add to the externals that the module had.
_WELL_KNOWN = (np, builtins)


def _encode(executable: Executable, fingerprint: Fingerprint) -> bytes:
    def reference(item: Any) -> int | str | None:
        if item is None or item in fingerprint.externals:
            return fingerprint.externals.get(item)
        if _well_known(name := getattr(item, "__name__", "")) is not item:
            raise LookupError(f"{item!r} has no name")
        return name

    imports = {
        symbol: (reference(item.ufunc), item.dtypes)
        if isinstance(item, UfuncLoop)
        else (reference(item), None)
        for symbol, item in executable.imports.items()
    }
    failures = [
        (reference(error), message, fingerprint.locations[location] if location else None)
        for error, message, location in executable.failures
    ]
    rest = list(executable.saved), executable.speculates, executable.ptx
    return marshal.dumps((executable.code, imports, failures, *rest))


def _decode(payload: bytes, fingerprint: Fingerprint) -> Executable:
    externals, locations = list(fingerprint.externals), list(fingerprint.locations)

    def find(reference: int | str | None) -> Any:
        if reference is None:
            return None
        return externals[reference] if isinstance(reference, int) else _well_known(reference)

    code, imports, failures, saved, speculates, ptx = marshal.loads(payload)
    return Executable(
        code,
        {
            symbol: find(item) if dtypes is None else UfuncLoop(find(item), dtypes)
            for symbol, (item, dtypes) in imports.items()
        },
        [
            Failure(find(error), message, () if place is None else locations[place])
            for error, message, place in failures
        ],
        saved,
        speculates,
        ptx=ptx,
    )


def _well_known(name: str) -> Any:
    return next((vars(home)[name] for home in _WELL_KNOWN if name in vars(home)), None)
