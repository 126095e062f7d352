"""Names a compilation by everything that its machine code depends on."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from numfuse import _native, flags
from numfuse.hlo import printer
from numfuse.hlo.ir import Location, Module, Routine
from numfuse.jit import IMPORT_TIME

_PACKAGE = Path(__file__).parents[1]
# These make HLO or use the code, so no change in them can change the code of a given module.
_BEFORE_HLO = frozenset(("autodiff", "cli", "frontend", "ops", "xla_import", "__pycache__"))
# The lines of /proc/cpuinfo that say what a processor can do, on x86-64 and AArch64.
_PROCESSOR_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ", "cache size")


class Fingerprint:
    """A module, in terms that mean the same in every process.

    The HLO's text has no file names or addresses. Cached code refers to source lines, ufuncs,
    routines and exception classes by their positions in `locations` and `externals`.
    """

    def __init__(self, module: Module, speculate: bool = True, device: str = "cpu") -> None:
        self.module, self.speculate, self.device = module, speculate, device
        self.locations: dict[Location, int] = {}
        self.externals: dict[Any, int] = {}
        uses = []
        for op in module.body.walk():
            uses.append(self.locations.setdefault(op.location, len(self.locations)))
            for item in op.attrs.values():
                if isinstance(item, Routine | np.ufunc | type):
                    uses.append(self.externals.setdefault(item, len(self.externals)))
        text = printer.to_text(replace(module, name=""))  # It states the alias assumptions too.
        self.digest = _digest(text, uses, speculate, device)

    def cache_key(self) -> str | None:
        """None if the package has changed on disk since it was imported."""
        if not is_package_unchanged():
            return None
        # The flags of the JIT decide what is compiled, not how.
        settings = [pair for pair in flags.codegen_key() if not pair[0].startswith("tf_xla_")]
        machine = _native.host_isa(), _native.get_num_threads(), _processor()
        versions = _package_digest(), llvmlite.__version__, np.__version__, sys.version
        return _digest(self.digest, settings, machine, versions, self._for_gpu()).hex()

    def _for_gpu(self) -> object:
        """The libdevice that is linked in, and which of the custom ops have kernels for a GPU."""
        if self.device == "cpu":
            return None
        from numfuse.backends.cuda import toolkit

        path = toolkit.libdevice()
        ops = (x for x in self.externals if isinstance(x, Routine) and x.symbol == "xla_custom_op")
        kernels = [_native.gpu_op_attrs(op.data) for op in ops]
        return path and hashlib.sha256(path.read_bytes()).digest(), kernels


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


@functools.cache
def _processor() -> list[str]:
    with open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        return [line for line in first if line.startswith(_PROCESSOR_FIELDS)]


@functools.cache
def _package_files() -> list[str]:
    files = [_native.__file__]
    for folder, children, names in os.walk(_PACKAGE):
        children[:] = sorted(set(children) - _BEFORE_HLO)
        files += (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))
    return files


@functools.cache
def _package_digest() -> bytes:
    digest = hashlib.sha256()
    for path in _package_files():
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.digest()


def is_package_unchanged() -> bool:
    """After an upgrade or an edit, the files no longer say what this process runs."""
    return all(os.stat(path).st_ctime < IMPORT_TIME for path in _package_files())
