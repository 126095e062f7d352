"""Makes the module of a library. No text of the library's is ever run as code."""

from __future__ import annotations

import errno
import functools
import inspect
import keyword
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter
from types import GenericAlias, ModuleType
from typing import Any

from numfuse import _native
from numfuse.ops import registry
from numfuse.ops.custom import eager, traced
from numfuse.ops.custom.declarations import KINDS, Arg, Attr, Op, decode, op_from_row

_MODULES: dict[int, ModuleType] = {}  # By the address of the library's ops.


def load(path: str | bytes | os.PathLike[Any]) -> ModuleType:
    # Without a folder, dlopen would search the system's instead of the working one.
    file = os.path.realpath(os.fsdecode(path))
    if not os.path.exists(file):
        raise FileNotFoundError(errno.ENOENT, "No such op library", os.fspath(path))
    address, rows = _native.load_op_library(os.fsencode(file))
    if address not in _MODULES:
        _MODULES.setdefault(address, _module(file, [op_from_row(file, row) for row in rows]))
    return _MODULES[address]


def _module(file: str, ops: list[Op]) -> ModuleType:
    module = ModuleType(os.path.basename(file).partition(".")[0], f"The custom ops in {file}.")
    names = _python_names(f"cannot load {file}", (op.name for op in ops), _snake_case)
    functions = {
        name: _function(op, name, module.__name__) for name, op in zip(names, ops, strict=True)
    }
    vars(module).update(functions, __file__=file, __all__=list(functions))
    return module


def _snake_case(name: str) -> str:
    """As TensorFlow spells them: ZeroOut is zero_out, BatchFFT batch_fft and Conv2D conv2d."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def _python_names(
    subject: str, names: Iterable[str], respell: Callable[[str], str] = str
) -> dict[str, str]:
    """The declared names, by their spellings in Python."""
    found: dict[str, str] = {}
    for name in names:
        spelt = respell(name) + "_" * keyword.iskeyword(respell(name))
        if found.setdefault(spelt, name) != name:
            raise ImportError(f"{subject}: {found[spelt]} and {name} are both {spelt} in Python")
    return found


def _parameter(name: str, item: Arg | Attr) -> Parameter:
    parameter = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD)
    if isinstance(item, Arg):
        return parameter
    kind = KINDS[item.kind].python_type
    return parameter.replace(
        annotation=GenericAlias(Sequence, kind) if item.is_list else kind,
        default=Parameter.empty if item.default is None else decode(item, item.default),
    )


def _docstring(op: Op) -> str:
    inferred = [attr for attr in op.attrs.values() if attr not in op.given_attrs]
    sections: dict[str, Iterable[Arg | Attr]] = {
        "Args": (*op.inputs, *op.given_attrs),
        "Inferred from the inputs": inferred,
        "Returns": op.outputs,
    }
    listed = {title: "\n".join(item.spec for item in items) for title, items in sections.items()}
    parts = (f"{title}:\n{textwrap.indent(text, '    ')}" for title, text in listed.items() if text)
    return "\n\n".join([inspect.cleandoc(op.doc) or f"The custom op {op.name}.", *parts])


def _function(op: Op, name: str, module: str) -> Callable[..., Any]:
    items: list[Arg | Attr] = [*op.inputs, *op.given_attrs]
    declared = _python_names(f"cannot load {op.library}: {op.name}", (x.name for x in items))
    signature = inspect.Signature(list(map(_parameter, declared, items)))
    required = sum(p.default is Parameter.empty for p in signature.parameters.values())
    shortcuts = _native.Shortcuts()
    repeat = shortcuts.call

    def arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and required <= len(args) <= len(items):
            return dict(zip(declared.values(), args, strict=False))
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{op.name}: {name}() {error}") from None
        return {declared[key]: value for key, value in given.items()}

    def function(*args: Any, **kwargs: Any) -> Any:
        if (result := repeat(args, kwargs)) is not NotImplemented:
            return result
        remember = functools.partial(shortcuts.add, args, kwargs)
        return eager.call(op, arguments(args, kwargs), remember)

    def trace(*args: Any, **kwargs: Any) -> Any:
        return traced.call(op, arguments(args, kwargs))

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = module, _docstring(op)
    vars(function)["__signature__"] = signature
    registry.EXTENSIONS[id(function)] = function, trace
    return function
