"""Loads an object file into the process, and binds the names that it imports.

On x86-64 this needs no LLVM, which takes longer to import than all else in a cached first call.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from numfuse import _native
from numfuse.hlo.ir import Routine

ENTRY = "entry"

# From the ELF specification and its x86-64 supplement.
_MACHINE_X86_64 = 62
_PROGBITS, _SYMTAB, _RELA, _UNWIND = 1, 2, 4, 0x70000001
_ALLOC = 2
_ABSOLUTE, _RELATIVE, _THROUGH_PLT, _THROUGH_GOT = 1, 2, 4, (9, 41, 42)
# `jmp [rip + 2]` and padding. The target's address follows, and serves as its GOT slot too.
_JUMP = bytes.fromhex("ff2502000000cccc")
_STUB_BYTES = len(_JUMP) + 8


class UfuncLoop(NamedTuple):
    ufunc: np.ufunc
    dtypes: tuple[str, ...]


Import: TypeAlias = UfuncLoop | Routine  # For a routine, its data.


class Loaded(NamedTuple):
    address: int
    library: object  # The code is unloaded when this is dropped.


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def load(
    code: bytes, imports: Mapping[str, Import], symbols: Mapping[str, int] | None = None
) -> Loaded:
    """`symbols` has the addresses of names that are not the runtime's."""
    known = _native.runtime_symbols() | {name: _address_of(x) for name, x in imports.items()}
    known.update(symbols or {})
    if struct.unpack_from("<H", code, 18) != (_MACHINE_X86_64,):
        from numfuse.backends.cpu import machine_code

        return machine_code.load(code, known)
    return _link(code, lambda name: known.get(name) or _library_function(name))


def _address_of(item: Import) -> int:
    if isinstance(item, Routine):
        return item.data
    address = _native.ufunc_loop(item.ufunc, tuple(map(np.dtype, item.dtypes)))
    if not address:
        raise LookupError(f"{item.ufunc.__name__} has no loop for {item.dtypes}")
    return address


@functools.cache
def _libraries() -> ctypes.CDLL:
    """The extension, through which its dependencies are found: libc, libm and libgcc."""
    return ctypes.CDLL(_native.__file__, use_errno=True)


def _library_function(name: str) -> int:
    return ctypes.cast(_libraries()[name], ctypes.c_void_p).value or 0


def _link(code: bytes, find: Callable[[str], int]) -> Loaded:
    table, count = struct.unpack_from("<Q12xH", code, 40)
    headers = struct.iter_unpack("<IIQQQQIIQQ", code[table : table + 64 * count])
    sections = list(map(_Section._make, headers))

    def contents(section: _Section) -> bytes:
        return code[section.offset : section.offset + section.size]

    starts, size = {}, 0
    for number, section in enumerate(sections):
        if section.flags & _ALLOC and section.kind != _UNWIND:
            assert section.kind == _PROGBITS, "generated code has no variables"
            starts[number] = size + -size % max(section.alignment, 1)
            size = starts[number] + section.size
    (symbol_table,) = (section for section in sections if section.kind == _SYMTAB)
    strings = contents(sections[symbol_table.link])
    symbols = [
        (strings[name : strings.index(0, name)].decode(), home, value)
        for name, home, value in struct.iter_unpack("<I2xHQ8x", contents(symbol_table))
    ]
    stubs = size + -size % _STUB_BYTES  # One for each symbol.
    image = mmap.mmap(-1, stubs + _STUB_BYTES * len(symbols), mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(image))
    for number, start in starts.items():
        image[start : start + sections[number].size] = contents(sections[number])
    addresses = [
        base + starts[home] + value if home in starts else find(name) if name and not home else 0
        for name, home, value in symbols
    ]
    image[stubs:] = b"".join(_JUMP + struct.pack("<Q", address) for address in addresses)

    for section in sections:
        if section.kind != _RELA or section.info not in starts:
            continue
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
            place, stub = starts[section.info] + offset, base + stubs + _STUB_BYTES * symbol
            target = addresses[symbol]
            if kind == _ABSOLUTE:
                struct.pack_into("<Q", image, place, target + addend)
                continue
            if kind in _THROUGH_GOT:
                target = stub + len(_JUMP)
            elif kind == _THROUGH_PLT:
                target = target if symbols[symbol][1] in starts else stub
            elif kind != _RELATIVE:
                raise NotImplementedError(f"relocations of kind {kind}")
            struct.pack_into("<i", image, place, target + addend - base - place)

    protection = mmap.PROT_READ | mmap.PROT_EXEC
    if _libraries().mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(image)), protection):
        raise OSError(ctypes.get_errno(), f"mprotect: {os.strerror(ctypes.get_errno())}")
    return Loaded(addresses[[name for name, _, _ in symbols].index(ENTRY)], image)
