"""The C++ half of numfuse: the dispatcher, and the runtime that generated code calls.

Generated code
--------------
A compiled function is ``int32 entry(Context*, int64* args, int64* results)``. It returns

====== =========================================================================================
0      Done; ``results`` is filled.
1      A guard failed and nothing was done: try the next entry.
2      Restart: restore the snapshot and run the Python function.
3      Out of memory.
4      Interrupted, or a Python exception is pending.
5      An access would have left its buffer. Only a debug build checks.
16 + n Check ``n`` failed. The Context's first four 8-byte words hold its details.
====== =========================================================================================

It may call the C functions of `runtime_symbols`, which ``xla/runtime/*.h`` describe in full::

    void* xla_allocate(Context*, int64 bytes)      64-byte aligned or null; count at -8 is 1
    void* xla_reserve(Context*, int64 bytes)       likewise, if it will hardly be touched
    void  xla_free(Context*, void* data)
    int32 xla_parallel_for(Context*, int32 (*body)(Context*, void*, int64, int64), void*, int64)
    int32 xla_parallel_for_in_order(...)           likewise, if trips past a failure may never end
    int32 xla_poll(Context*)
    void  xla_pace(Context*, int64 work)           before each trip of a loop that forks; 0 ends
    int32 xla_fp_save()                            1 divide, 2 overflow, 4 underflow, 8 invalid
    void  xla_fp_restore(int32 saved, int32 mask)
    void  numfuse_ufunc(const void* loop, char** operands, int64 count)
    int32 routine(Context*, const void* data, const int64* operands)

The routines include ``numfuse_gufunc``, ``xla_matmul_*`` and ``xla_custom_op``. Their operands lie
one after another, each as ``[data pointer, rank, shape..., byte strides...]``, and outputs must
not overlap inputs.

A parallel body uses the Context that it is given, and its blocks do not outlive it. When several
pieces fail, the status and details are those of the piece with the lowest indices.

An *owner* is a pointer whose word at -8 is a reference count. For an argument it is a header of
the dispatcher's, whose count never reaches zero; for a block it is the data pointer. Bit 0 set
means a view of the owner rather than the owner itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self, final

import numpy as np

@final
class Entry:
    """One compiled version of a function, with the guards under which it is right.

    ``steps`` is a program over registers. The first registers hold the call's arguments: the
    ``positional`` ones, then those named by ``keywords``, in that order. A *read* appends a
    register; one that fails is a failed guard, not an error::

        ("constant", obj)
        ("attr", reg, name)
        ("item", reg, key)            never calls a dict's __missing__
        ("global", reg, name)         in the globals, then the builtins, of the function in reg
        ("cell", reg, index)          in the closure of the function in reg
        ("type_of", reg)

    A *check* appends nothing::

        ("is", reg, obj)
        ("same", reg, reg2)
        ("distinct", reg, reg2)
        ("type", reg, cls)            exactly that class
        ("equal", reg, value)         same type and value; floats by bits; also inside tuples
        ("length", reg, n)
        ("keys", reg, keys)           a dict with these keys, in this order
        ("missing", reg, name)        not in the instance's own __dict__
        ("holds", reg, key, obj)      a dict with obj under key; quick if the key is its very own
        ("disjoint", reg, reg2)       two arrays that provably share no byte

    A *pass* checks the exact type and appends slots to ``args``::

        ("int", reg, low, high)       low <= value <= high
        ("bool", reg)
        ("float", reg)                its bits
        ("complex", reg)              two slots
        ("scalar", reg, dtype)        a NumPy scalar's bytes, zero-extended; complex128 takes two
        ("pointer", reg, name)        the pointer of a capsule with that name
        ("address", reg)              of any object, which stays alive during the call
        ("array", reg, dtype, shape, strides, writable[, cls])

    An array is exactly of class ``cls`` (by default ``np.ndarray``), in native byte order, aligned,
    with strides that are whole elements, and writable if ``writable``. ``shape`` has an int or None
    for each axis. ``strides`` has an int (in elements) or None for each axis, or is
    ``("dense", order)``: free of gaps, with the axes in ``order`` from outermost to innermost.
    Strides of empty arrays and of axes of length 1 are not checked, so may be anything. The slots
    are ``[owner, data pointer, shape..., element strides...]``.

    ``outputs`` lists the leaves that lie in ``results``, in order::

        ("int",)  ("bool",)  ("float",)  ("complex",)  ("scalar", dtype)
        ("array", dtype, rank, writable)      slots as for an array argument

    An array whose owner is an argument is that very object, or with bit 0 set a view of it. A block
    becomes one ndarray that owns its data, whatever its reference count; its views have that array
    as their base, or a flat one if the whole is not returned. A view is writable if both the leaf
    and its argument are. ``result`` is a template over the leaves, each of which is built at most
    once and only if it is reached::

        ("output", k)  ("register", reg)  ("constant", obj)
        ("tuple", nodes)  ("list", nodes)  ("dict", keys, nodes)  ("call", callable, nodes)
        ("choice", k, nodes)                  nodes[output k], which is an int or a bool

    Args:
        flags_id: The entry matches only while the flags that change generated code have this id.
        address: Of the code. 0 remembers a refusal: a matching call runs the Python function.
        keepalive: Held for as long as the entry lives or runs.
        snapshot: Registers of passed arrays to copy before the call and restore on a restart.
        on_error: Given a failed check's number and four details, returns the exception to raise.
        name: For messages.
        warning_places: For each bit of NumPy's floating-point flags, what stands for the ufunc in
            its warning. By default, the name.
        fallback: With address 0, is called in place of the Python function.
        before_run: Is given the registers before the code runs. What it raises ends the call.
        after_run: Likewise, is given the registers and the result after the code has succeeded.

    Raises:
        ValueError, TypeError: The description is malformed.
    """

    @property
    def calls(self) -> int:
        """How often the code has run, restarts included."""
    @property
    def restarts(self) -> int: ...
    warns: bool
    """Whether floating-point flags become NumPy's warnings, as they do at first."""
    review_at: int
    """Unless it is -1, the next match after so many `calls`, or after a restart, sets it to -1 and
    calls the dispatcher's method ``_on_review(args, kwargs, entry)``. The search then starts again.
    """

    def __new__(
        cls,
        *,
        positional: int,
        flags_id: int,
        address: int,
        keywords: Sequence[str] = (),
        keepalive: object = None,
        steps: Sequence[tuple[Any, ...]] = (),
        snapshot: Sequence[int] = (),
        outputs: Sequence[tuple[Any, ...]] = (),
        result: tuple[Any, ...] = ("constant", None),
        on_error: Callable[[int, tuple[int, ...]], BaseException] | None = None,
        name: str = "compiled function",
        warning_places: Sequence[str] = (),
        fallback: Callable[..., Any] | None = None,
        before_run: Callable[[tuple[Any, ...]], None] | None = None,
        after_run: Callable[[tuple[Any, ...], Any], None] | None = None,
    ) -> Self: ...
    def first_failure(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
        """The index of the step that fails, or None; -1 if the call's shape or flags differ."""
    def registers(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The registers that are filled before a step fails."""

class Dispatcher:
    """Calls the first entry whose guards hold, else asks ``on_miss``, else calls ``function``.

    ``on_miss(args, kwargs)`` returns True if it added an entry, and the entries are then tried once
    more. If it returns ``...``, they are tried and it may be asked again. By default it is the
    method ``_on_miss``, which unlike a bound method makes no reference cycle. While ``np.errstate``
    asks for more than a warning, or for anything on underflow, calls go straight to ``function``.
    So do those of a thread with a trace function, if a method ``_is_watched(args, kwargs)`` agrees.

    A Python subclass is called just as fast, provided that it does not define ``__call__``.
    Instances have a ``__dict__``, can be weakly referenced, and bind as methods.
    """

    compiled_calls: int
    """Calls that compiled code finished, with a result or an exception."""
    fallback_calls: int
    """Calls that ran ``function``, restarts included. Calls of a ``fallback`` count as neither."""
    ignored_misses: int
    """So many of the next misses skip ``on_miss``, and call `fallback` or else ``function``."""
    fallback: Callable[..., Any] | None

    def __init__(
        self,
        function: Callable[..., Any],
        on_miss: Callable[[tuple[Any, ...], dict[str, Any]], object] = ...,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    @property
    def entries(self) -> tuple[Entry, ...]:
        """In the order in which they are tried: the one last added or hit comes first."""
    def add_entry(self, entry: Entry, /) -> None: ...
    def remove_entry(self, entry: Entry, /) -> None:
        """Does nothing if the entry is absent. Calls that are running it finish normally."""
    def clear(self) -> None:
        """Removes every entry."""

def runtime_symbols() -> dict[str, int]:
    """The address of each C function that generated code may call."""

def ufunc_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> int | None:
    """The ``loop`` for ``numfuse_ufunc``, valid for ever, or None if there is no such C loop.

    ``dtypes`` are numeric or boolean: the inputs', then the outputs'. If the loop sets a Python
    exception on the calling thread, the next ``xla_poll`` or the end of the call raises it.
    """

def gufunc_loop(
    gufunc: np.ufunc,
    dtypes: Sequence[np.dtype[Any]],
    invalid_is_error: bool = False,
    threaded: bool = False,
) -> int | None:
    """The ``data`` for ``numfuse_gufunc``, valid for ever, or None if there is no such C loop.

    Operands are the inputs, then the outputs. All have the same batch shape, followed by every core
    dimension of the signature. With ``invalid_is_error`` the routine does as ``np.linalg`` does: it
    returns 16 if the loop raises the invalid flag, and drops the loop's flags. With ``threaded``
    it shares a large batch among threads, so the loop must fail only for lack of memory.
    """

def sort_loop(dtype: np.dtype[Any], kind: int) -> int | None:
    """The ``data`` for the routines of ``xla/runtime/sorting.h``, or None.

    ``kind`` is NumPy's ``NPY_SORTKIND``.
    """

def can_draw_from_random_state() -> bool:
    """Prepares the ``numfuse_draw_*`` routines for RandomState; False if its layout is unknown."""

def load_op_library(path: bytes) -> tuple[int, tuple[tuple[Any, ...], ...]]:
    """A number that identifies the library, and the fields of each `ops.custom.declarations.Op`."""

def bind_op(op: int, attrs: tuple[Any, ...], ranks: tuple[int, ...]) -> tuple[Any, ...]:
    """The fields of an `ops.custom.calling.Bound`, whose address is ``xla_custom_op``'s data.

    ``attrs`` has a valid encoding of each attr, or None for one that is passed when the op runs.
    """

def gpu_op_attrs(bound: int) -> int:
    """How many attrs a bound op is passed when it runs, or -1 if it cannot run on a GPU."""

def cuda_runtime() -> bytes | None:
    """The path of the library that `xla/cuda` makes, if this build has it."""

def last_op_failure() -> Exception:
    """Why ``xla_custom_op`` last returned 16 on this thread."""

@final
class RoutineCaller:
    """Calls routines as generated code does. The blocks that they keep live as long as this."""

    def call(self, symbol: str, data: int, operands: list[np.ndarray[Any, Any]]) -> int:
        """Gives the status, or raises the exception that interrupted the routine."""

@final
class Shortcuts:
    """Repeats calls that come down to one routine, without the Python that checks and plans them.

    A call is repeated if its arrays have the same dtypes and shapes, and its other arguments the
    same types and values.
    """

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None, /) -> Any:
        """The result, or ``NotImplemented`` if no such call has been added."""

    def add(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None,
        symbol: str,
        data: int,
        inputs: list[np.ndarray[Any, Any]],
        outputs: list[np.ndarray[Any, Any]],
        finish: Callable[[int, Any, RoutineCaller], Any],
        is_finished: bool,
        /,
    ) -> None:
        """Records a call that passed these operands, unless an array argument is not among them.

        ``finish(status, outputs, caller)`` gives the result or raises. With ``is_finished`` it is
        skipped when the status is 0: the result is then the only output, or the tuple of them.
        """

def host_isa() -> str:
    """The host's best of SSE4_2, AVX2, AVX512 and GENERIC, capped by ``xla_cpu_max_isa``."""

MAX_THREADS: int

def set_num_threads(count: int) -> None:
    """Sets how many threads, the caller included, share a parallel loop: 1 to `MAX_THREADS`."""

def get_num_threads() -> int:
    """How many threads share a parallel loop: 1 while ``xla_cpu_multi_thread_eigen`` is off."""

def build_info() -> dict[str, Any]:
    """``mkl``, ``cuda`` and ``debug`` (bools), and ``isa`` (see `host_isa`)."""

def buffer_pool_stats() -> dict[str, int]:
    """For finding leaks.

    ``large_in_use`` counts the blocks over 32 KiB that have not been freed. ``pooled_blocks`` and
    ``pooled_bytes`` are what is kept for reuse, never more than ``max_pooled_bytes``.
    ``small_in_use`` is the small blocks that this thread allocated less those that it freed.
    """

# What numfuse.flags is built on.
def declared_flags() -> list[tuple[str, Any, bool, str]]: ...
def get_flag(name: str) -> Any: ...
def set_flags(texts: dict[str, bytes]) -> None: ...
def load_flags_from_env() -> dict[str, Any]: ...
def codegen_flags_id() -> int: ...
