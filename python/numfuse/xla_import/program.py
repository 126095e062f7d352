"""Translates a whole XLA module to a module of numfuse's HLO, with what calling it needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from numfuse.hlo.ir import Module, Value, dense
from numfuse.xla_import import rules  # noqa: F401
from numfuse.xla_import.comparing import Expectation
from numfuse.xla_import.errors import Invalid
from numfuse.xla_import.shapes import ArrayShape, Shape, leaves, map_leaves, require_memory
from numfuse.xla_import.syntax import HloModule
from numfuse.xla_import.translator import Tensor, Translator, shape_of


@dataclass(frozen=True)
class Program:
    """Each array is dense, in C order, and in its type's carrier.

    The module takes the leaves of `parameters`, and then the `hidden` arrays. It gives new arrays:
    the leaves of `result`, and then the actual and the expected one of each expectation.
    """

    module: Module
    parameters: tuple[Shape, ...]
    hidden: Sequence[np.ndarray[Any, Any]]
    result: Shape
    expectations: Sequence[Expectation]


def translate(parsed: HloModule, fold_constants: bool = True) -> Program:
    """Raises `HloError` unless every shape and attribute is right.

    Without `fold_constants`, every constant is a hidden argument, of which the compiler knows
    nothing.
    """
    entry, t = parsed.entry, Translator(parsed.source, fold_constants)
    parameters = tuple(p.shape or () for p in entry.parameters)

    def argument(shape: ArrayShape) -> Tensor:
        return Tensor(shape.type, t.load(t.parameter(dense(shape.type.carrier, shape.dims))))

    try:
        with np.errstate(all="ignore"):
            result = t.finished(t.run(entry, map_leaves(argument, parameters)))
            arrays = leaves((parameters, shape_of(result)))
            total = sum(math.prod(x.dims) * x.type.carrier.itemsize for x in arrays)
            require_memory(total, "holding the arguments and the results")
            checked = [x for check in t.checks for x in (check.actual, check.expected)]
            module = t.finish(parsed.name, _outputs(t, [*leaves(result), *checked]))
    except Invalid as error:
        raise parsed.source.error(entry.root.offset, str(error)) from None
    except RecursionError:
        raise parsed.source.error(entry.root.offset, "this is nested too deeply") from None
    expectations = [Expectation(check.target, check.line, check.actual.type) for check in t.checks]
    return Program(module, parameters, t.hidden, shape_of(result), expectations)


def _outputs(t: Translator, tensors: Sequence[Tensor]) -> list[Value]:
    refs = []
    for x in tensors:
        refs.append(t.home(x.value) or t.copy_of(x.value))
        t.owned.remove(refs[-1])
    return refs
