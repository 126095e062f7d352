"""The memory cache: what one function keeps about each of its dispatcher's entries."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numfuse import _native
from numfuse.jit.guards import Call, Signature, matches

if TYPE_CHECKING:
    from numfuse.jit.review import Trial

# Entries with code, and without, that a function keeps; the least recently used goes first.
# Each entry that does not match adds some tens of nanoseconds to a call.
MAX_COMPILED, MAX_UNCOMPILED = 64, 12
# A review costs about as much as ten calls, so it waits until there have been several times that.
CALLS_BEFORE_REVIEW = 64


@dataclass
class Version:
    signature: Signature
    entry: _native.Entry
    digest: bytes = b""  # Of the HLO; empty if the entry has no code.
    speculates: bool = False  # See `Executable`.
    trial: Trial | None = None  # Until it has been measured, if it can be.


class Versions:
    def __init__(self) -> None:
        self.additions = 0
        self._versions: dict[_native.Entry, Version] = {}

    def get(self, entry: _native.Entry) -> Version | None:
        return self._versions.get(entry)

    def has(self, digest: bytes, call: Call) -> bool:
        return any(v.digest == digest and matches(v.entry, call) for v in self._versions.values())

    def compiled_signatures(self) -> list[Signature]:
        """The newest first."""
        return [v.signature for v in reversed(self._versions.values()) if v.digest]

    def add(self, dispatcher: _native.Dispatcher, version: Version) -> None:
        has_code = bool(version.digest)
        alike = [e for e in dispatcher.entries if bool(self._versions[e].digest) == has_code]
        for stale in alike[(MAX_COMPILED if has_code else MAX_UNCOMPILED) - 1 :]:
            self.remove(dispatcher, stale)
        self._versions[version.entry] = version
        dispatcher.add_entry(version.entry)
        self.additions += 1

    def demote(self, dispatcher: _native.Dispatcher, version: Version) -> None:
        """Sends the calls that a compiled version served to Python."""
        self.add(dispatcher, Version(version.signature, version.signature.entry()))
        self.remove(dispatcher, version.entry)

    def remove(self, dispatcher: _native.Dispatcher, entry: _native.Entry) -> None:
        dispatcher.remove_entry(entry)
        self._versions.pop(entry, None)
