"""A small library of GPU arrays, on the driver alone, that speaks DLPack as CuPy does."""

import contextlib
import ctypes
import functools
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

from tests.cuda import machine

# Where these lie in a DLTensor, and where that lies in a DLManagedTensorVersioned.
_DEVICE, _VERSIONED_TENSOR = 8, 32
_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _call(name, *args):
    assert getattr(machine.driver(), name)(*args) == 0, name


@functools.cache
def _context(ordinal):
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), ordinal)
    return context


@contextlib.contextmanager
def _on(ordinal):
    _call("cuCtxPushCurrent_v2", _context(ordinal))
    yield
    _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@functools.cache
def _stream(ordinal):
    with _on(ordinal):
        _call("cuStreamCreate", byref(stream := c_void_p()), 1)
    return stream


def _set_device(capsule, is_versioned, device):
    name, offset = (b"dltensor_versioned", _VERSIONED_TENSOR) if is_versioned else (b"dltensor", 0)
    (ctypes.c_int32 * 2).from_address(_pointer(capsule, name) + offset + _DEVICE)[:] = device
    return capsule


class Array:
    """`layout` is a NumPy array whose address is on the GPU. Nothing may read it."""

    def __init__(self, layout, ordinal):
        self.layout, self.ordinal = layout, ordinal

    def __getitem__(self, slices):
        return type(self)(self.layout[slices], self.ordinal)

    @property
    def address(self):
        return self.layout.ctypes.data

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, *, stream, max_version=None):
        with _on(self.ordinal):
            _call("cuEventCreate", byref(event := c_void_p()), 2)
            _call("cuEventRecord", event, _stream(self.ordinal))
            _call("cuStreamWaitEvent", c_void_p(stream), event, 0)
            _call("cuEventDestroy_v2", event)
        options = {"max_version": max_version} if max_version else {}
        return _set_device(self.layout.__dlpack__(**options), max_version, (2, self.ordinal))

    def later(self, host):
        """Starts a copy of a dense array's elements on this library's stream."""
        with _on(self.ordinal):
            to, size = c_void_p(host.ctypes.data), c_size_t(host.nbytes)
            _call("cuMemcpyDtoHAsync_v2", to, c_uint64(self.address), size, _stream(self.ordinal))

    def get(self):
        low, high = np.lib.array_utils.byte_bounds(self.layout)
        span, a = np.empty(high - low, np.uint8), self.layout
        if not a.size:
            return np.empty(a.shape, a.dtype)
        Array(_at(low, span), self.ordinal).later(span)
        synchronize(self.ordinal)
        return np.ndarray(a.shape, a.dtype, span, self.address - low, a.strides)


def synchronize(ordinal=0):
    with _on(ordinal):
        _call("cuStreamSynchronize", _stream(ordinal))


def _at(address, like):
    interface = like.__array_interface__ | {"data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, like=like))


def asarray(host, ordinal=0, cls=Array):
    """The copy is left to its stream, so that only a reader who waits for that sees it."""
    host, stream = np.array(host, order="C"), _stream(ordinal)
    with _on(ordinal):
        _call("cuMemAlloc_v2", byref(address := c_uint64()), c_size_t(host.nbytes or 1))
        _call(
            "cuMemcpyHtoDAsync_v2",
            address,
            c_void_p(host.ctypes.data),
            c_size_t(host.nbytes),
            stream,
        )
    _sources.append(host)
    return cls(_at(address.value, host), ordinal)


_sources = []


def from_dlpack(other):
    kind, ordinal = other.__dlpack_device__()
    assert kind == 2
    capsule = other.__dlpack__(stream=_stream(ordinal).value, max_version=(1, 0))
    disguised = SimpleNamespace(__dlpack__=lambda **_: _set_device(capsule, True, (1, 0)))
    return Array(np.from_dlpack(disguised), ordinal)


Array.__array_namespace__ = lambda self: SimpleNamespace(from_dlpack=from_dlpack)
