"""The library that `xla/cuda` makes, through the interface in its `c_api.h`."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_char_p, c_int64, c_void_p
from typing import Any, NamedTuple

from numfuse import _native
from numfuse.backends.cpu import loader
from numfuse.backends.cuda import toolkit

PROGRAM = "cuda_program"  # The symbol by which generated code names its kernels.
FAILED = 1 << 30  # The status of a call whose error `failure` gives.
_NOT_BUILT = (
    "device='cuda' needs numfuse built with CUDA: tools/bazel build --config=cuda //:wheel; "
    "or use device='cpu'"
)
_NO_LIBDEVICE = (
    "the kernels need CUDA's libdevice; pip install nvidia-nvvm, or set xla_gpu_cuda_data_dir "
    "to a folder that holds nvvm/libdevice"
)


class Range(NamedTuple):
    """Addresses on the host that stand for memory on a GPU."""

    host: int
    size: int
    device: int


@functools.cache
def _library() -> Any:
    if (path := _native.cuda_runtime()) is None:
        raise RuntimeError(_NOT_BUILT)
    library = ctypes.CDLL(os.fsdecode(path))
    library.xla_cuda_error.restype, library.xla_cuda_take_result.restype = c_char_p, ctypes.c_bool
    symbols, folders = _native.runtime_symbols(), list(map(bytes, toolkit.library_folders()))
    functions = (c_void_p(symbols[name]) for name in ("xla_poll", "xla_custom_op_on_gpu"))
    library.xla_cuda_configure(
        *functions, (c_char_p * len(folders))(*folders), c_int64(len(folders))
    )
    return library


def failure() -> Exception:
    """Why the runtime last failed on this thread."""
    is_memory = c_int64()
    text = _library().xla_cuda_error(ctypes.byref(is_memory)).decode(errors="replace")
    return MemoryError(text) if is_memory.value else RuntimeError(text)


def _call(name: str, *args: Any, results: int = 0) -> list[int]:
    """Passes integers as words, and last an array for the `results`."""
    words, given = (c_int64 * results)(), [c_int64(x) if isinstance(x, int) else x for x in args]
    if getattr(_library(), f"xla_cuda_{name}")(*given, *[words] * bool(results)):
        raise failure()
    return list(words)


def stream(ordinal: int) -> int:
    """Raises `RuntimeError` unless the GPU can be used."""
    return _call("open", ordinal, results=1)[0]


def bytes_in_use(ordinal: int = 0) -> int:
    """Those that have not gone back to the pool. For finding leaks."""
    return _call("bytes_in_use", ordinal, results=1)[0]


def copy(ordinal: int, where: Range, to_host: bool) -> None:
    _call("copy", ordinal, where.host, where.device, where.size, to_host)


def _release_with(owner: object, name: str, *words: int) -> None:
    release = getattr(_library(), f"xla_cuda_{name}")
    weakref.finalize(owner, release, *map(c_int64, words)).atexit = False


class Memory:
    """Keeps a block of the pool for as long as it lives."""

    def __init__(self, ordinal: int, handle: int, address: int) -> None:
        self.address = address
        _release_with(self, "delete_memory", ordinal, handle)


def allocate(ordinal: int, size: int) -> Memory:
    return Memory(ordinal, *_call("new_memory", ordinal, size, results=2))


def lend(ordinal: int, ranges: Sequence[Range]) -> None:
    """Has this thread's calls run on that GPU, and find these ranges there."""
    words = (c_int64 * (3 * len(ranges)))(*(word for each in ranges for word in each))
    _library().xla_cuda_lend(c_int64(ordinal), words, c_int64(len(ranges)))


def take_results(ordinal: int) -> Iterator[tuple[Range, Memory]]:
    """Those that such a call has left on the GPU."""
    words = (c_int64 * 4)()
    while _library().xla_cuda_take_result(words):
        yield Range(*words[:3]), Memory(ordinal, words[3], words[2])


class _Program:
    def __init__(self, ptx: str) -> None:
        kernels = len(re.findall(r"\.entry kernel_", ptx))
        (self.address,) = _call("new_program", ptx.encode(), kernels, results=1)
        _release_with(self, "delete_program", self.address)


def load(code: bytes, imports: Mapping[str, loader.Import], ptx: str) -> loader.Loaded:
    """Links the host's code to the runtime. The driver compiles the PTX at the first launch."""
    if re.search(rf"^\.extern \.func .*{toolkit.LIBDEVICE_PREFIX}", ptx, re.MULTILINE):
        raise RuntimeError(_NO_LIBDEVICE)
    program, library = _Program(ptx), _library()
    names = {name.decode() for name in re.findall(rb"xla_cuda_\w+", code)}
    symbols = {name: ctypes.cast(library[name], c_void_p).value or 0 for name in names}
    loaded = loader.load(code, imports, {**symbols, PROGRAM: program.address})
    return loader.Loaded(loaded.address, (loaded.library, program))
