"""A bounded folder of checksummed entries, which processes share without locks.

Entries hold machine code, so nothing is used that another user could have written. Any failure to
read is a miss, and any failure to write is passed over.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from numfuse.jit import activity

# An entry is typically 2 to 50 KB. Each write lists the folder, which takes 2 us for each entry.
MAX_BYTES, MAX_ENTRIES = 256 * 2**20, 4096
# The folder may be shared with other programs, so only files with such names are ever removed.
_OURS = re.compile(r"[0-9a-f]{64}\.numfuse(\.[0-9a-f]+\.partial)?")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class File(NamedTuple):
    used: float
    size: int
    name: str


class DiskCache(NamedTuple):
    folder: str
    read_only: bool = False

    def read(self, key: str) -> bytes | None:
        with _passing_over_errors(), self._opened() as folder:
            mode = os.O_RDONLY | os.O_NONBLOCK
            with open(os.open(f"{key}.numfuse", mode, dir_fd=folder), "rb") as file:
                _require_private(file.fileno(), key)
                checksum, payload = file.read(_CHECKSUM_BYTES), file.read(MAX_BYTES)
                if checksum != _checksum(key, payload or b""):
                    raise OSError(f"the entry {key} is damaged")
                if not self.read_only:
                    with contextlib.suppress(OSError):
                        os.utime(file.fileno())
                return payload
        return None

    def write(self, key: str, payload: bytes) -> None:
        if self.read_only:
            return
        partial = f"{key}.numfuse.{os.urandom(8).hex()}.partial"
        with _passing_over_errors():
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with self._opened() as folder:
                try:
                    mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with open(os.open(partial, mode, 0o600, dir_fd=folder), "wb") as file:
                        file.write(_checksum(key, payload) + payload)
                    os.replace(partial, f"{key}.numfuse", src_dir_fd=folder, dst_dir_fd=folder)
                finally:
                    self._remove(partial)
            self.trim(MAX_BYTES, MAX_ENTRIES)

    def files(self) -> list[File]:
        """The entries, and what killed writers left, most recently used first."""
        found = []
        with contextlib.suppress(FileNotFoundError), os.scandir(self.folder) as listing:
            for item in listing:
                with contextlib.suppress(FileNotFoundError):  # Another process has removed it.
                    if _OURS.fullmatch(item.name):
                        found.append(File(item.stat().st_mtime, item.stat().st_size, item.name))
        return sorted(found, reverse=True)

    def trim(self, max_bytes: int, max_entries: int) -> int:
        """Removes the least recently used files beyond these limits, and gives their number."""
        total = removed = 0
        for position, file in enumerate(self.files()):
            total += file.size
            if total > max_bytes or position >= max_entries:
                self._remove(file.name)
                removed += 1
        return removed

    def obstacle(self) -> str | None:
        """Why the folder cannot be used, if it exists and cannot."""
        try:
            with contextlib.suppress(FileNotFoundError), self._opened():
                pass
        except OSError as error:
            return str(error)
        return None

    def _remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(self.folder, name))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        """A descriptor, so that the folder that was checked is the one that is used."""
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _require_private(folder, self.folder)
            yield folder
        finally:
            os.close(folder)


def _require_private(descriptor: int, name: str) -> None:
    status = os.fstat(descriptor)
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"other users can write to {name}; own it, and run chmod go-w on it")


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


@contextlib.contextmanager
def _passing_over_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        activity.log("the disk cache was passed over: %s", error)
