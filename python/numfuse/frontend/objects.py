"""Attributes: Python's lookup rules, applied without running any of the user's code."""

from __future__ import annotations

import collections
import enum
import inspect
import random
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from numfuse import _native
from numfuse.frontend import choices
from numfuse.frontend.bridge import call_ops, contents, evaluate, latest, lowered, usable
from numfuse.frontend.machine import Machine
from numfuse.frontend.outside import is_atom, is_library
from numfuse.frontend.values import (
    LISTS_AND_DICTS,
    Choice,
    Mutable,
    Native,
    Outside,
    Partial,
    is_plain,
    is_prelude,
    real_class,
    type_of,
)
from numfuse.hlo.aliasing import root
from numfuse.hlo.ir import Op, now
from numfuse.ops.array import Array, Scalar
from numfuse.ops.conversion import tensor
from numfuse.ops.creation import copy_into
from numfuse.ops.tracing import Traced, Unsupported, builder

_MISSING = object()
_FIELD = type(vars(collections.namedtuple("_", "field"))["field"])


class Super(NamedTuple):
    """`super(cls, instance)`."""

    cls: type
    instance: Any


def is_user_class(cls: type) -> bool:
    """Whether the class was written in Python, by someone other than NumPy's authors."""
    return bool(cls.__flags__ & 1 << 9) and not is_library(cls.__module__)  # Py_TPFLAGS_HEAPTYPE


def class_member(cls: type, name: str) -> Any:
    return next((vars(c)[name] for c in cls.__mro__ if name in vars(c)), _MISSING)


def is_overridden(cls: type, name: str) -> bool:
    return class_member(cls, name) is not vars(object)[name]


def intercepts_assignment(member: Any) -> bool:
    return hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType)


def special_method(m: Machine, value: Any, name: str) -> Any | None:
    """A method such as `__add__`, if the class of `value` defines it in Python."""
    cls = type_of(value)
    if not is_user_class(cls) or not _is_method(class_member(cls, name)):
        return None
    return Partial(_of_class(m, cls, name), (value,))


def _is_method(member: Any) -> bool:
    return isinstance(member, FunctionType | _native.Dispatcher)


def _of_class(m: Machine, cls: type, name: str) -> Any:
    member = class_member(cls, name)
    if is_prelude(member):
        return member
    simple = classmethod | staticmethod | property
    if hasattr(type(member), "__get__") and not (_is_method(member) or isinstance(member, simple)):
        raise Unsupported(f"{cls.__name__}.{name} is a kind of attribute that does not compile")
    if member is _MISSING and not isinstance(class_member(type(cls), name), GetSetDescriptorType):
        raise Unsupported(f"the class {cls.__name__} has no attribute '{name}'")
    return m.reader.value(m.reader.attr(m.reader.constant(cls), name))


def attribute(m: Machine, value: Any, name: str) -> Any:
    if isinstance(value, Choice):
        return choices.split(m, value, lambda option: attribute(m, option, name))
    if isinstance(value, Super):
        return _inherited(m, value, name)
    if isinstance(value, np.number | np.bool_) and name not in ("dtype", "shape", "ndim"):
        value = Scalar(builder().constant(value))
    if isinstance(value, Traced):
        if name.startswith("_") or not hasattr(value.python_type, name):
            raise Unsupported(f"a {value.python_type.__name__} has no attribute '{name}'")
        member = call_ops(m, getattr, (value, name))
        return Native(member, raw=False) if callable(member) and not is_atom(member) else member
    if isinstance(value, Outside) and isinstance(value.obj, ModuleType):
        is_lazy = value.obj.__name__ == "numfuse" and hasattr(value.obj, name)
        if name not in vars(value.obj) and not is_lazy:
            raise Unsupported(f"the module {value.obj.__name__} has no attribute '{name}'")
        return m.reader.value(m.reader.attr(value, name))
    if isinstance(value, type) and is_user_class(value):
        return _of_class(m, value, name)
    if isinstance(value, enum.Enum) and name in ("name", "value"):
        return constant(m, getattr(value, name))
    if isinstance(value, Outside | Mutable) or is_user_class(type(value)) or is_record(value):
        return _of_instance(m, value, name)
    if not (is_plain(value) or is_atom(value)) or not hasattr(value, name):
        raise Unsupported(f"the attribute '{name}' of a {type_of(value).__name__} does not compile")
    member = getattr(value, name)
    if isinstance(value, ModuleType) and name in vars(value):
        m.reader.pin(value, name)
    if isinstance(member, BuiltinFunctionType) and not is_atom(member):
        return Native(lambda *args, **kwargs: _plain_method(m, member, args, kwargs))
    return constant(m, member)


def _inherited(m: Machine, proxy: Super, name: str) -> Any:
    classes = type_of(proxy.instance).__mro__
    later = classes[classes.index(proxy.cls) + 1 :] if proxy.cls in classes else ()
    owner = next((cls for cls in later if name in vars(cls)), None)
    if owner is object and name == "__init__":
        return Native(lambda: None)
    if owner is None or not _is_method(vars(owner)[name]):
        raise Unsupported("super() compiles only for calling an inherited method")
    return Partial(_of_class(m, owner, name), (proxy.instance,))


def is_record(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def constant(m: Machine, obj: Any) -> Any:
    if isinstance(obj, ModuleType) or not (is_plain(obj) or is_atom(obj)):
        return obj if is_atom(obj) else m.reader.value(m.reader.constant(obj))
    return obj


def _plain_method(m: Machine, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values = [lowered(m, value) for value in (*args, *kwargs.values())]
    if not all(is_plain(tuple(v) if isinstance(v, list) else v) for v in values):
        raise Unsupported(f"the arguments of {method.__qualname__} must be known when compiling")
    return evaluate(m, method, *values[: len(args)], **kwargs)


def _of_instance(m: Machine, value: Any, name: str) -> Any:
    if isinstance(value, Outside) and type(value.obj) not in LISTS_AND_DICTS:
        return latest(m, value, name, lambda: _by_lookup(m, value, name))
    return _by_lookup(m, value, name)


def _by_lookup(m: Machine, value: Any, name: str) -> Any:
    cls, reader = type_of(value), m.reader
    member = class_member(cls, name)
    if isinstance(class_member(cls, "__getattribute__"), FunctionType):
        raise Unsupported(f"{cls.__name__} defines __getattribute__, which does not compile")
    if isinstance(member, property) and is_prelude(member.fget):
        return m.call(member.fget, (value,), {})
    if isinstance(member, property) and member.fget:
        return m.call(reader.value(reader.attr(_of_class(m, cls, name), "fget")), (value,), {})
    if isinstance(member, _FIELD) and isinstance(value, tuple):
        return value[cls._fields.index(name)]  # type: ignore[attr-defined]
    if isinstance(value, Mutable):
        fields = contents(m, value)
        if cls not in LISTS_AND_DICTS and isinstance(fields, dict) and name in fields:
            return usable(fields[name])
    elif isinstance(value, Outside):
        own = inspect.getattr_static(value.obj, name, _MISSING) is not member
        stored = isinstance(member, MemberDescriptorType) or name in ("__class__", "__name__")
        stored |= cls is random.Random and isinstance(member, MethodDescriptorType)
        data = member is not _MISSING and not hasattr(type(member), "__get__")
        if (own or stored or data) and hasattr(value.obj, name):
            return reader.value(reader.attr(value, name))
        if member is not _MISSING and hasattr(value.obj, "__dict__"):
            reader.check("missing", value, name)
    if member is _MISSING or not is_user_class(cls):
        raise Unsupported(
            f"the attribute '{name}' of a {real_class(cls).__name__} does not compile"
        )
    found = _of_class(m, cls, name)
    return Partial(found, (value,)) if _is_method(member) else found


def set_attribute(m: Machine, owner: Any, name: str, value: Any) -> None:
    cls = type_of(owner)
    if isinstance(owner, Array) and name in ("real", "imag") and owner.dtype.kind == "c":
        call_ops(m, lambda x: copy_into(getattr(owner, name), tensor(x)), [value])
        return
    if isinstance(owner, Array) and name == "shape":
        _reshape_in_place(m, owner, value)
        return
    if not isinstance(owner, Mutable | Outside) or not is_user_class(cls):
        raise Unsupported(
            f"setting the attribute '{name}' of a {cls.__name__} does not compile; "
            "update an array in place, or return the new value"
        )
    member = class_member(cls, name)
    if isinstance(member, property) and member.fset and not is_overridden(cls, "__setattr__"):
        setter = m.reader.value(m.reader.attr(_of_class(m, cls, name), "fset"))
        m.call(setter, (owner, value), {})
        return
    slot = isinstance(member, MemberDescriptorType)
    has_room = slot or isinstance(class_member(cls, "__dict__"), GetSetDescriptorType)
    if is_overridden(cls, "__setattr__") or intercepts_assignment(member) or not has_room:
        raise Unsupported(f"setting {cls.__name__}.{name} runs code that does not compile")
    if isinstance(owner, Outside):
        m.changes.assign(m.state, owner, name, value)
    else:
        update(m, owner, contents(m, owner) | {name: value})


def _reshape_in_place(m: Machine, array: Array, shape: Any) -> None:
    """`array.shape = shape`, while every name for the array is still known to be one."""
    evaluate(m, lambda: setattr(np.empty(1), "shape", 1))  # Later versions of NumPy warn.
    ops, made = m.builder.current.ops, array.ref.op
    since = ops[ops.index(made) :] if made and made in ops else None
    if not since or any(op in m.copies or op.regions and _gives_arrays(op) for op in since):
        raise Unsupported("setting `shape` compiles only for an array just made; use reshape()")
    view = call_ops(m, array.reshape, [shape])
    if (
        not isinstance(view, Array)
        or view.ref.opcode != "view"
        or root(view.ref) is not root(array.ref)
    ):
        raise Unsupported("this `shape` may need a copy; use reshape()")
    array.ref, array.sizes = view.ref, view.sizes


def _gives_arrays(op: Op) -> bool:
    return any(result.is_ref for result in op.results)


def update(m: Machine, owner: Any, new: Any) -> None:
    """Replaces the contents of a list, dict or instance."""
    name = type_of(owner).__name__
    if not isinstance(owner, Mutable):
        raise Unsupported(f"changing a {name} from outside the function does not compile")
    if owner.frozen:
        raise Unsupported(f"which {name} this changes is known only at run time; use an array")
    m.state[owner], owner.changed = new, now()


def keeps_attribute(owner: Any, name: str) -> bool:
    """Whether assigning an attribute the object that it holds does nothing, as in `p.x += dx`."""
    cls = type_of(owner)
    if not isinstance(owner, Outside) or isinstance(class_member(cls, "__setattr__"), FunctionType):
        return False
    member = class_member(cls, name)
    if isinstance(member, MemberDescriptorType):
        return is_user_class(cls)
    return member is _MISSING or name in vars(owner.obj) and not hasattr(type(member), "__set__")
