"""`numfuse cache`: shows or empties the disk cache."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from numfuse import flags
from numfuse.cli.errors import UsageError
from numfuse.jit import disk_cache


def main(arguments: Sequence[str]) -> int | None:
    if list(arguments) not in (["info"], ["clear"]):
        raise UsageError("say `numfuse cache info` or `numfuse cache clear`")
    cache = disk_cache.DiskCache(flags.tf_xla_persistent_cache_directory)
    if not cache.folder:
        print("The disk cache is off: tf_xla_persistent_cache_directory is empty.")
        return None
    try:
        if arguments[0] == "clear":
            print(f"Removed {cache.trim(0, 0)} entries from {cache.folder}")
            return None
        files = cache.files()
    except OSError as error:
        print(f"numfuse cache: {error}", file=sys.stderr)
        return 1
    print(f"folder:  {cache.folder}")
    print(f"entries: {len(files)} (at most {disk_cache.MAX_ENTRIES})")
    print(f"bytes:   {sum(file.size for file in files)} (at most {disk_cache.MAX_BYTES})")
    if obstacle := cache.obstacle():
        print(f"It is not used: {obstacle}")
    return None
