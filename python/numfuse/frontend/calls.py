"""Calls: finds what a callable value is, binds its arguments, and inlines it."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import random
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.frontend import choices, intrinsics, library, objects, prelude_random
from numfuse.frontend.bridge import call_ops, contents, evaluate, usable
from numfuse.frontend.machine import Machine
from numfuse.frontend.outside import is_atom
from numfuse.frontend.source import syntax_of
from numfuse.frontend.statements import run_function
from numfuse.frontend.values import (
    Choice,
    Closure,
    Native,
    Outside,
    Partial,
    is_plain,
    is_prelude,
    type_of,
)
from numfuse.ops import registry
from numfuse.ops.gradients import derivative_order
from numfuse.ops.tracing import Traced, Unsupported


def call(m: Machine, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if derivative_order() and (rule := intrinsics.gradient_of(m, function)):
        from numfuse.frontend.custom_gradients import call_with_rule  # Loads autodiff.

        target = function.obj if isinstance(function, Outside) else function
        return call_with_rule(m, target, functools.partial(_call, m, function), rule, args, kwargs)
    return _call(m, function, args, kwargs)


def _call(m: Machine, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    match usable(function):
        case Choice():
            return choices.split(m, function, lambda option: call(m, option, args, kwargs))
        case Partial():
            return call(
                m, function.function, (*function.args, *args), function.kwargs | dict(kwargs)
            )
        case Native(raw=False):
            return call_ops(m, function.function, args, kwargs)
        case Native():
            return _handle(function.function, *args, **kwargs)
        case Closure(node=node, scope=scope):
            bound = _bind(m, node.args, args, kwargs, function.defaults.__getitem__)
            return run_function(m, node, bound, scope.function, scope)
        case Outside():
            return _call_outside(m, function, args, kwargs)
        case Traced() if callable(function):
            return call_ops(m, function, args, kwargs)
    if method := objects.special_method(m, function, "__call__"):
        return call(m, method, args, kwargs)
    if not is_atom(function) and not is_prelude(function):
        raise Unsupported(f"calling a {type_of(function).__name__} does not compile")
    return _call_known(m, function, args, kwargs)


def _handle(handler: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return handler(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this call does not compile with these arguments: {error}") from error


def _call_known(m: Machine, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function in library.PURE and is_plain((*args, *kwargs.values())):
        return evaluate(m, function, *args, **kwargs)
    if function in library.HANDLERS:
        return _handle(library.HANDLERS[function], m, *args, **kwargs)
    if implementation := registry.lookup(function):
        return call_ops(m, implementation, choices.for_ufunc(function, args), kwargs)
    if isinstance(function, FunctionType) and is_prelude(function):
        return _inline(m, Outside(function, -1, ""), args, kwargs)
    if isinstance(function, type) and (
        objects.is_user_class(function) or function is SimpleNamespace
    ):
        return _construct(m, function, args, kwargs)
    module = getattr(function, "__module__", None) or "builtins"
    name = f"{module}.{getattr(function, '__qualname__', function)}".removeprefix("builtins.")
    raise Unsupported(f"{name}() does not compile; call it outside the function")


def _call_outside(
    m: Machine, function: Outside, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    def member(name: str) -> Any:
        return m.reader.value(m.reader.attr(function, name))

    obj = function.obj
    if handler := intrinsics.handler_of(obj):
        m.reader.check("is", function, obj)
        return handler(m, *args, **kwargs)
    if isinstance(obj, FunctionType):
        m.reader.check("is", m.reader.attr(function, "__code__"), obj.__code__)
        return _inline(m, function, args, kwargs)
    if isinstance(obj, _native.Dispatcher):
        return call(m, member("__wrapped__"), args, kwargs)
    if type(getattr(obj, "__self__", None) if inspect.isroutine(obj) else None) is random.Random:
        if method := _random_method(m, function):
            return call(m, method, args, kwargs)
    if isinstance(obj, MethodType):
        return call(m, member("__func__"), (member("__self__"), *args), kwargs)
    if type(obj) is np.vectorize and member("signature") is None and not obj.excluded:
        m.reader.check("is", m.reader.attr(function, "cache"), obj.cache)
        m.reader.check("is", m.reader.attr(function, "excluded"), obj.excluded)
        if not obj.cache:
            return call(m, library.vectorize(m, member("pyfunc"), member("otypes")), args, kwargs)
    if isinstance(obj, functools.partial) and type(obj).__call__ is functools.partial.__call__:
        named = contents(m, member("keywords")) | dict(kwargs)
        return call(m, member("func"), (*member("args"), *args), named)
    if method := objects.special_method(m, function, "__call__"):
        return call(m, method, args, kwargs)
    name = getattr(type(obj), "__qualname__", "")
    if inspect.isbuiltin(obj) or inspect.ismethod(obj) or type(obj).__name__.startswith("cython"):
        name = obj.__qualname__
    raise Unsupported(f"calling {name} does not compile; call it outside the function")


def _random_method(m: Machine, method: Outside) -> Partial | None:
    """What stands for a method of the `random` module that works on its generator's C state."""
    reader, is_builtin = m.reader, inspect.isbuiltin(method.obj)
    identity = reader.attr(method, "__name__" if is_builtin else "__func__")
    if identity.obj is not random.Random.seed and identity.obj not in prelude_random.METHODS:
        return None
    owner = reader.attr(method, "__self__")
    reader.value(identity)
    reader.check("is", owner, owner.obj)
    state = reader.value(reader.constant(prelude_random.state_of(owner.obj)))
    if is_builtin:
        m.chores.append(m.builder.location)
        return Partial(prelude_random.METHODS[identity.obj], (state,))
    return Partial(prelude_random.seed, (state, owner))


def _inline(m: Machine, function: Outside, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if not (node := syntax_of(function.obj)):
        raise Unsupported(
            f"the source of {function.obj.__code__.co_name} is missing or has changed, and its "
            "bytecode is too intricate to read back; define it in a file"
        )
    bound = _bind(m, node.args, args, kwargs, functools.partial(_default, m, function))
    return run_function(m, node, bound, function, None)


def _default(m: Machine, function: Outside, name: str) -> Any:
    """The default of a parameter, or KeyError. It is a constant until it is seen to change."""
    obj, reader = function.obj, m.reader
    positional = obj.__code__.co_varnames[: obj.__code__.co_argcount]
    key: Any = name
    if name in positional:
        attribute, key = "__defaults__", positional.index(name) - len(positional)
        if -key > len(obj.__defaults__ or ()):
            raise KeyError(name)
    else:
        attribute = "__kwdefaults__"
    value = (getattr(obj, attribute) or {})[key]
    if function.register < 0:
        return value
    holder = reader.attr(function, attribute)
    whole = attribute == "__defaults__" and all(map(_is_literal, holder.obj))
    guarded = holder if whole else reader.item(holder, key)
    if _is_literal(value) and not reader.history.varies(guarded.path, repr(guarded.obj)):
        reader.check("equal", guarded, guarded.obj)
        return value
    return reader.value(reader.item(holder, key))


def _is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def _bind(
    m: Machine,
    signature: ast.arguments,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    default: Any,
) -> dict[str, Any]:
    positional = [a.arg for a in (*signature.posonlyargs, *signature.args)]
    by_name = {a.arg for a in (*signature.args, *signature.kwonlyargs)}
    bound = dict(zip(positional, args, strict=False))
    extra = {name: value for name, value in kwargs.items() if name not in by_name}
    if len(args) > len(positional) and not signature.vararg:
        raise Unsupported("this call has too many positional arguments")
    if extra and not signature.kwarg:
        raise Unsupported(f"this call has an unexpected keyword argument '{next(iter(extra))}'")
    for name in kwargs.keys() & by_name:
        if name in bound:
            raise Unsupported(f"this call has two values for the argument '{name}'")
        bound[name] = kwargs[name]
    for name in (*positional, *(a.arg for a in signature.kwonlyargs)):
        try:
            bound[name] = bound[name] if name in bound else default(name)
        except KeyError:
            raise Unsupported(f"this call lacks the argument '{name}'") from None
    if signature.vararg:
        bound[signature.vararg.arg] = tuple(args[len(positional) :])
    if signature.kwarg:
        bound[signature.kwarg.arg] = m.new(dict, extra)
    return bound


def _construct(m: Machine, cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Makes a named tuple, a dataclass, or an instance of a class that only sets attributes."""
    is_record = issubclass(cls, tuple) and _is_generated(cls.__new__)
    if is_record and not objects.is_overridden(cls, "__init__"):
        return tuple.__new__(cls, _fields(m, cls.__new__, args, kwargs).values())
    if cls is SimpleNamespace and not args:
        return m.new(cls, dict(kwargs))
    plain = cls.__new__ is object.__new__ and type(cls).__call__ is type.__call__
    if not plain or hasattr(cls, "__del__") or inspect.isabstract(cls):
        raise Unsupported(f"making a {cls.__name__} does not compile")
    if is_prelude(cls):
        m.chores.append(m.builder.location)
    instance = m.new(cls, {})
    initialise = objects.class_member(cls, "__init__")
    if hasattr(cls, "__dataclass_fields__") and _is_generated(initialise):
        if _intercepts_fields(cls):
            raise Unsupported(
                f"setting the fields of a {cls.__name__} runs code that does not compile"
            )
        given = m.state[instance] = _fields(m, initialise, args, kwargs)
        if list(given) != [field.name for field in dataclasses.fields(cls)]:
            raise Unsupported(f"{cls.__name__} has fields that are not arguments, or are not kept")
        if method := objects.special_method(m, instance, "__post_init__"):
            call(m, method, (), {})
    elif method := objects.special_method(m, instance, "__init__"):
        call(m, method, args, kwargs)
    elif args or kwargs:
        raise Unsupported(f"{cls.__name__}() takes no arguments")
    return instance


def _replace(m: Machine, instance: Any, /, **changes: Any) -> Any:
    if isinstance(instance, Choice):
        return choices.split(m, instance, lambda option: _replace(m, option, **changes))
    if not dataclasses.is_dataclass(cls := type_of(usable(instance))):
        raise Unsupported(f"dataclasses.replace() is given a {cls.__name__}, not a dataclass")
    fields = dataclasses.fields(cls)
    if any(not field.init and field.name in changes for field in fields):
        raise Unsupported("dataclasses.replace() is given a field that has init=False")
    kept = (field.name for field in fields if field.init and field.name not in changes)
    return call(m, cls, (), {name: objects.attribute(m, instance, name) for name in kept} | changes)


intrinsics.HANDLERS[dataclasses.replace] = functools.partial(_handle, _replace)


def _intercepts_fields(cls: Any) -> bool:
    """A frozen dataclass has a `__setattr__`, but goes around it."""
    members = (objects.class_member(cls, field.name) for field in dataclasses.fields(cls))
    overrides = objects.is_overridden(cls, "__setattr__") and not cls.__dataclass_params__.frozen
    return overrides or any(map(objects.intercepts_assignment, members))


def _is_generated(method: Any) -> bool:
    return isinstance(method, FunctionType) and method.__code__.co_filename == "<string>" and (
        method.__code__.co_qualname.startswith(("__create_fn__", "<lambda>"))
    )  # fmt: skip


def _fields(
    m: Machine, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    signature = inspect.signature(method)
    given = _handle(signature.bind, None, *args, **kwargs).arguments
    fields = {}
    for name, parameter in list(signature.parameters.items())[1:]:
        if name not in given and type(parameter.default).__module__ == "dataclasses":
            raise Unsupported(f"the default factory of '{name}' does not compile; pass a value")
        fields[name] = given[name] if name in given else objects.constant(m, parameter.default)
    return fields
