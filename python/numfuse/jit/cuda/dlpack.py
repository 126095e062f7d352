"""Takes arrays on a GPU from other libraries, and gives them some, without a copy."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

# From dlpack.h, version 1.
_CUDA, _CUDA_MANAGED = 2, 13
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY = 1
_PLAIN, _VERSIONED = b"dltensor", b"dltensor_versioned"
_JAX_ALIGNMENT = 16  # Bytes. XLA's kernels assume it of their arguments.


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> tuple[_Tensor, int]:
    """The tensor, and its flags."""
    if _capsule_name(capsule) != _VERSIONED:
        return _Tensor.from_address(_capsule_pointer(capsule, _PLAIN)), 0
    managed = _Versioned.from_address(_capsule_pointer(capsule, _VERSIONED))
    if managed.major != 1:
        raise BufferError(f"numfuse reads version 1 of DLPack, not {managed.major}")
    return managed.tensor, managed.flags


class Layout(NamedTuple):
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.

    def span(self) -> tuple[int, int]:
        """The first address that it touches, and one past the last."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.address + below, self.address + above + self.dtype.itemsize


class Borrowed(NamedTuple):
    layout: Layout
    writable: bool
    capsule: object  # Nobody consumes it, so it gives the memory back when it is dropped.


def gpu_of(obj: Any) -> int | None:
    """The number of the GPU that holds it, if it is an array on one."""
    if not hasattr(type(obj), "__dlpack_device__"):
        return None
    kind, ordinal = obj.__dlpack_device__()
    return int(ordinal) if kind in (_CUDA, _CUDA_MANAGED) else None


def _packages(obj: Any) -> list[str]:
    return [cls.__module__.partition(".")[0] for cls in type(obj).__mro__]


def _is_jax(obj: Any) -> bool:
    """Its arrays must never change, but it does not mark them so."""
    return not {"jax", "jaxlib"}.isdisjoint(_packages(obj))


def borrow(obj: Any, stream: int) -> Borrowed:
    """The owner makes `stream` wait for its own work on the array."""
    try:
        capsule = obj.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = obj.__dlpack__(stream=stream)
    tensor, flags = _contents(capsule)
    size = tensor.bits // 8
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise TypeError(f"NumPy has no dtype for a GPU array of {getattr(obj, 'dtype', 'these')}")
    dtype, shape = np.dtype(f"{_KINDS[tensor.code]}{size}"), tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:  # Some libraries divide a negative stride as if it were unsigned.
        strides = [ctypes.c_int64(step * size).value for step in tensor.strides[: tensor.ndim]]
    else:
        strides = [size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    layout = Layout(tensor.data + tensor.byte_offset, dtype, shape, tuple(strides))
    return Borrowed(layout, not (flags & _READ_ONLY or _is_jax(obj)), capsule)


class DeviceArray:
    """A result on a GPU, for any library's `from_dlpack`. It is complete on every stream."""

    def __init__(self, ordinal: int, layout: Layout, owner: object) -> None:
        self._ordinal, self._layout, self._owner = ordinal, layout, owner
        self.shape, self.dtype = layout.shape, layout.dtype

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on GPU {self._ordinal}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """NumPy makes the capsule, of an array that nothing reads and nobody else sees."""
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("this array is handed over only as it is, on its own GPU")
        address, dtype, shape, strides = self._layout
        interface = {"data": (address, False), "typestr": dtype.str, "version": 3}
        interface |= {"shape": shape, "strides": strides}
        disguised = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._owner))
        options: Any = {"max_version": max_version} if max_version else {}
        capsule = disguised.__dlpack__(**options)
        tensor, _ = _contents(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule


def importer(like: Any) -> Callable[[DeviceArray], Any]:
    """The `from_dlpack` of the library that an array belongs to."""
    homes = [sys.modules.get(name) for name in reversed(_packages(like))]
    if hasattr(like, "__array_namespace__"):
        homes.insert(0, like.__array_namespace__())
    found = (getattr(home, "from_dlpack", None) for home in homes)
    return next(filter(None, found), lambda array: array)


def takes_layout(like: Any, array: np.ndarray[Any, Any], address: int) -> bool:
    """Whether it takes the array at that address on the GPU.

    Elements must be aligned to their whole size, even complex ones. PyTorch has no negative
    strides, and JAX no gaps either.
    """
    if not array.dtype.isnative or any(n % array.itemsize for n in (address, *array.strides)):
        return False
    if _is_jax(like):
        order = np.argsort(array.strides)[::-1]
        return address % _JAX_ALIGNMENT == 0 and bool(array.transpose(order).flags.c_contiguous)
    return "torch" not in _packages(like) or min(array.strides, default=0) >= 0
