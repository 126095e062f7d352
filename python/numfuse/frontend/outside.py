"""Reads what exists before the call, and records the dispatcher's steps that read it again."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from numfuse.frontend.history import History
from numfuse.frontend.parameters import ArrayParameters, is_numeric
from numfuse.frontend.values import UNBOUND, Lost, Outside, is_plain
from numfuse.hlo.algebra import Index
from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import INT64, DType, TensorType, Value
from numfuse.ops import registry
from numfuse.ops.array import Scalar
from numfuse.ops.python_numbers import PyInt, from_value
from numfuse.ops.tracing import Unsupported

Step: TypeAlias = tuple[Any, ...]
# Libraries whose functions are never inlined, and whose attributes are pinned as constants.
LIBRARIES = frozenset(
    "numpy scipy math cmath builtins operator functools itertools copy numbers".split()
)
MAX_ITEMS = 512  # Of an outside tuple, list or dict. Each costs a step or two on every call.
_ATOMS = (
    *(type(x) for x in (None, ..., NotImplemented, np.sum)),
    *(type, np.ufunc, np.dtype, np.finfo, np.iinfo, enum.Enum, MethodDescriptorType),
)


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0].lstrip("_") in LIBRARIES


def is_atom(obj: Any) -> bool:
    """Whether an object stands for itself while tracing, under a guard on its identity."""
    if callable(obj) and registry.lookup(obj):
        return True
    if isinstance(obj, BuiltinFunctionType):
        return obj.__self__ is None or isinstance(obj.__self__, ModuleType | type | np.ufunc)
    if isinstance(obj, ModuleType):
        return is_library(obj.__name__)
    if isinstance(obj, FunctionType):
        return is_library(obj.__globals__.get("__name__"))
    return isinstance(obj, _ATOMS)


def _key(step: Step) -> Any:
    return ("constant", id(step[1])) if step[0] == "constant" else (*step, type(step[-1]))


class Reader:
    """With `static`, no int or bool is left to run time, whatever the history says."""

    def __init__(self, builder: Builder, history: History, arguments: int, static: bool) -> None:
        self.builder, self.history, self.static = builder, history, static
        self.steps: list[Step] = []
        self.registers: list[int] = []  # Of each parameter.
        self.arguments: list[Any] = []
        self.arrays = ArrayParameters(self)
        self.generalised = False  # Whether the history made any number a run-time value.
        self._count = arguments
        self._reads: dict[Hashable, Outside] = {}
        self._checks: set[Hashable] = set()
        self._values: dict[int, Any] = {}
        self._namespaces: dict[int, Outside] = {}

    def read(self, step: Step, obj: Any, path: str) -> Outside:
        """The one way to reach an outside object: `step` fetches `obj` into a register."""
        key = _key(step)
        if key not in self._reads:
            self.steps.append(step)
            self._reads[key] = Outside(obj, self._count, path)
            self._count += 1
        return self._reads[key]

    def check(self, name: str, subject: Outside, *details: Any) -> None:
        key = name, subject.register, *(d if type(d) in (str, int) else id(d) for d in details)
        if key not in self._checks:
            self._checks.add(key)
            self.steps.append((name, subject.register, *details))

    def constant(self, obj: Any) -> Outside:
        return self.read(("constant", obj), obj, f"{getattr(obj, '__name__', 'object')}@{id(obj)}")

    def attr(self, owner: Outside, name: str) -> Outside:
        obj = getattr(owner.obj, name)
        return self.read(("attr", owner.register, name), obj, f"{owner.path}.{name}")

    def item(self, owner: Outside, key: Any) -> Outside:
        return self.read(("item", owner.register, key), owner.obj[key], f"{owner.path}[{key!r}]")

    def pin(self, library: ModuleType, name: str) -> None:
        """Makes a library's attribute a constant for as long as nobody patches it."""
        names = vars(library)
        key = next(key for key in list(names) if key == name)  # The guard goes by its identity.
        self.check("holds", self.constant(names), key, names[key])

    def cell(self, function: Outside, name: str) -> Outside:
        index = function.obj.__code__.co_freevars.index(name)
        try:
            obj = function.obj.__closure__[index].cell_contents
        except ValueError:
            raise Unsupported(f"the variable '{name}' has no value yet") from None
        return self.read(("cell", function.register, index), obj, f"{function.path}/{name}")

    def global_name(self, function: Outside, name: str) -> Outside:
        names = function.obj.__globals__
        if name not in names and name not in function.obj.__builtins__:
            raise Unsupported(f"the name '{name}' is not defined")
        if ("is", function.register, id(function.obj)) in self._checks:
            function = self._namespaces.setdefault(id(names), function)
        obj = names[name] if name in names else function.obj.__builtins__[name]
        return self.read(("global", function.register, name), obj, f"{id(names)}:{name}")

    def fixed(self, function: FunctionType) -> Outside:
        """A function that is the same object on every call."""
        subject = self.constant(function)
        self._checks.add(("is", subject.register, id(function)))
        return subject

    def items(self, owner: Outside) -> tuple[Any, ...]:
        """The elements of a tuple or list, or the keys of a dict."""
        if len(owner.obj) > MAX_ITEMS:
            name = type(owner.obj).__name__
            raise Unsupported(f"a {name} of over {MAX_ITEMS} items does not compile; use an array")
        if isinstance(owner.obj, dict):
            keys = tuple(owner.obj)
            if not all(is_plain(key) or is_atom(key) for key in keys):
                raise Unsupported("the keys of this dict must be strings or numbers")
            self.check("keys", owner, keys)
            return keys
        self.check("length", owner, len(owner.obj))
        return tuple(self.value(self.item(owner, k)) for k in range(len(owner.obj)))

    def value(self, source: Outside) -> Any:
        """What stands for an outside object while tracing."""
        if source.register not in self._values:
            self._values[source.register] = self._value(source)
        return self._values[source.register]

    def value_read(self, step: Step) -> Any:
        """What stands for the object that `step` fetches, or `UNBOUND` if it has not been used."""
        source = self._reads.get(_key(step))
        return self._values.get(source.register, UNBOUND) if source else UNBOUND

    def _value(self, source: Outside) -> Any:
        obj, cls = source.obj, type(source.obj)
        if obj is UNBOUND or cls is Lost:
            self.check("is", source, obj)
            return obj
        if cls in (float, complex):
            return from_value(self._pass(source, np.dtype(cls), cls.__name__))
        if cls in (bool, int):
            return self._integer(source)
        if isinstance(obj, np.generic) and cls is obj.dtype.type and is_numeric(obj.dtype):
            return Scalar(self._pass(source, obj.dtype, "scalar", obj.dtype))
        if isinstance(obj, np.ndarray):
            return self.arrays.read(source)
        if cls in (str, bytes):
            self.check("equal", source, obj)
            return obj
        if isinstance(obj, BuiltinFunctionType) and isinstance(obj.__self__, np.ufunc | type):
            self.check("type", source, cls)  # A new object each time that it is looked up.
            self.value(self.attr(source, "__name__"))
            self.value(self.attr(source, "__self__"))
            return obj
        if is_atom(obj) or cls is frozenset and is_plain(obj):
            self.check("is", source, obj)
            return obj
        if cls is FunctionType and "<" not in obj.__qualname__ and not obj.__closure__:
            self.check("is", source, obj)
            return source
        self.check("type", source, cls)
        if cls is range:
            bounds = [self.attr(source, name) for name in ("start", "stop", "step")]
            for bound in bounds:
                self.check("equal", bound, bound.obj)
            return obj
        if cls is slice:
            return slice(*(self.value(self.attr(source, n)) for n in ("start", "stop", "step")))
        if cls is tuple or (isinstance(obj, tuple) and hasattr(cls, "_fields")):
            if cls.__getitem__ is tuple.__getitem__ and len(obj) <= MAX_ITEMS:
                return tuple.__new__(cls, self.items(source))
        try:
            wrapped = registry.wrap(obj, _Handle(self, source))
        except Unsupported as error:
            return Lost(str(error))
        return source if wrapped is None else wrapped

    def _integer(self, source: Outside) -> Any:
        obj, bounds = source.obj, None
        if type(obj) is bool:
            if self.history.varies(source.path, obj) and not self.static:
                self.generalised = True
                return from_value(self._pass(source, np.dtype(bool), "bool"))
        elif (bounds := self.history.int_bounds(source.path, obj)) and not self.static:
            self.generalised = True
            return PyInt(self._pass(source, INT64, "int", *bounds, bounds=bounds).symbol.expr)
        self.check("equal", source, obj)
        return obj

    def _pass(
        self, source: Outside, dtype: DType, *step: Any, bounds: tuple[Index, Index] | None = None
    ) -> Value:
        self.passes(source, (step[0], source.register, *step[1:]))
        return self.builder.parameter(TensorType(dtype), source.obj if bounds else None, bounds)

    def passes(self, source: Outside, step: Step) -> None:
        """Records the step that passes the next parameter."""
        self.steps.append(step)
        self.registers.append(source.register)
        self.arguments.append(id(source.obj) if step[0] == "address" else source.obj)


class _Handle:
    """What `ops` gets with which to reach inside an object that it wraps."""

    def __init__(self, reader: Reader, source: Outside) -> None:
        self._reader, self._source = reader, source

    def attr(self, name: str) -> _Handle:
        member = self._reader.attr(self._source, name)
        self._reader.check("type", member, type(member.obj))
        return _Handle(self._reader, member)

    def address(self) -> Value:
        return self._reader._pass(self._source, INT64, "address")
