"""The flags, as attributes of this module.

    nf.flags.xla_cpu_max_isa                          # read
    nf.flags.xla_dump_to = "dumps"                    # set
    with nf.flags.override(xla_cpu_max_isa="avx2"):   # set for a while
        ...

They are declared in xla/flags/flags.inc, start from the environment when numfuse is imported, and
hold for all threads of the process.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from numfuse import _native

Value = bool | int | str | tuple[str, ...]


class Flag(NamedTuple):
    """A flag's declaration."""

    name: str
    default: Value
    changes_code: bool
    help: str


DECLARED: Mapping[str, Flag] = {row[0]: Flag(*row) for row in _native.declared_flags()}

# The values given by the variables that JAX and TensorFlow read too.
_SHARED: Mapping[str, Any] = _native.load_flags_from_env()


@contextlib.contextmanager
def override(**values: object) -> Iterator[None]:
    """Sets flags for the length of a `with` block, on all threads. A list is replaced whole."""
    previous = {name: _native.get_flag(name) for name in values}
    _set(values)
    try:
        yield
    finally:
        _set(previous)


def codegen_key() -> tuple[tuple[str, Value], ...]:
    """The flags that change generated code, in a form that means the same in any process."""
    return tuple(
        (name, _native.get_flag(name)) for name, flag in DECLARED.items() if flag.changes_code
    )


def codegen_id() -> int:
    """A cheap stand-in for `codegen_key()` within this process."""
    return _native.codegen_flags_id()


def checked_items(name: str, known: Collection[str]) -> tuple[str, ...]:
    """The items of a list flag, each of which must be in `known`.

    Unknown items from XLA_FLAGS or TF_XLA_FLAGS may be meant for JAX or TensorFlow, so they are
    left out instead of raising ValueError.
    """
    items = _native.get_flag(name)
    for item in items:
        if item not in known and item not in _SHARED[name]:
            raise ValueError(f"{name} names {item!r}, which is not among {', '.join(known)}")
    return tuple(item for item in items if item in known)


def _set(values: Mapping[str, object]) -> None:
    _native.set_flags({name: _as_text(name, value) for name, value in values.items()})


def _as_text(name: str, value: object) -> bytes:
    """Spells a value as in the environment, so that one parser judges both."""
    match _native.get_flag(name), value:
        case _, str() | os.PathLike():
            return os.fsencode(value)
        case int(), _:
            return str(value).encode()
        case tuple(), Iterable():
            return b",".join(_as_text(name, item) for item in value)
    raise TypeError(f"{name} takes text, not {value!r}")


def __getattr__(name: str) -> Any:
    try:
        return _native.get_flag(name)
    except ValueError as error:
        raise AttributeError(str(error)) from None


def __dir__() -> list[str]:
    return [*globals(), *DECLARED]


class _FlagsModule(ModuleType):
    """Makes assignment set the flag; on a plain module it would only hide it."""

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("__") or name in vars(self):
            super().__setattr__(name, value)
        else:
            __getattr__(name)  # A misspelt name is an AttributeError, as it is when read.
            _set({name: value})


sys.modules[__name__].__class__ = _FlagsModule
