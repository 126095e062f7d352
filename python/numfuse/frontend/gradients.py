"""The meaning of `grad`, `jvp` and `vjp` while tracing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numfuse.autodiff.activity import Activity, NoDerivative
from numfuse.autodiff.closing import Caller, Closed, as_arguments, inline
from numfuse.autodiff.copying import dense_order
from numfuse.autodiff.forward import forward
from numfuse.autodiff.reverse import reverse
from numfuse.frontend import trees
from numfuse.frontend.bridge import call_ops, usable
from numfuse.frontend.derivations import (
    Derivation,
    conformed,
    leaf_like,
    outside_type,
    pure,
    transformed,
    value_of,
)
from numfuse.frontend.forms import Horizon
from numfuse.frontend.machine import Machine
from numfuse.frontend.trees import Tree
from numfuse.frontend.values import Choice, is_plain, type_of
from numfuse.hlo import ir
from numfuse.hlo.ir import Module, Value, now
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.ops.array import Array, Scalar
from numfuse.ops.conversion import tensor
from numfuse.ops.gradients import holding, is_inexact
from numfuse.ops.python_numbers import kind_of
from numfuse.ops.tracing import Unsupported
from numfuse.ops.values import FLOAT64, cast


def _flat_inputs(m: Machine, args: Mapping[int, Any]) -> tuple[list[Tree], list[Any]]:
    found, leaves = [], []
    for k, arg in args.items():
        tree, own = trees.flatten(m, arg, f"argument {k}")
        _require_numbers(tree, "make it one of those, or pass it as another argument")
        ends = (end for end in tree.ends() if end.is_leaf)
        for end, leaf in zip(ends, own, strict=True):
            if not is_inexact(x := tensor(leaf)):
                what = f"has dtype {x.dtype}" if isinstance(leaf, Array) else "is an integer"
                raise Unsupported(
                    f"{end.path} {what}, and integers have no derivative; make it floating-point, "
                    "or pass it as an argument that is not differentiated"
                )
        if not own and tree.cls is None:
            raise Unsupported(f"{tree.path} is a {type_of(arg).__name__}; pass an array or a float")
        found.append(tree)
        leaves += own
    return found, leaves


def _require_numbers(tree: Tree, way_out: str) -> None:
    for end in tree.ends():
        if not end.is_leaf and not is_plain(end.other):
            kind = "value of several types" if isinstance(end.other, Choice) else None
            raise Unsupported(
                f"{end.path} is a {kind or type_of(end.other).__name__}, which is not an array, a "
                f"number, or a tuple, list, dict or dataclass of a fixed number of them; {way_out}"
            )


def _filled(m: Machine, structures: Sequence[Tree], leaves: Sequence[Any]) -> tuple[Any, ...]:
    remaining = iter(leaves)
    return tuple(tree.filled(m, remaining) for tree in structures)


def _split_aux(m: Machine, result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return usable(result), None
    pair = m.call(tuple, (result,), {}) if type_of(usable(result)) is list else result
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise Unsupported("with has_aux=True, the function must return a pair: (value, aux)")
    return usable(pair[0]), pair[1]


def _loss(m: Machine, value: Any) -> Value:
    options = list(value.options.values()) if isinstance(value, Choice) else [value]
    for option in options:
        if not trees.flatten(m, option, "")[0].is_leaf:
            hint = "; for a pair (loss, aux), pass has_aux=True" * isinstance(option, tuple)
            kind = type_of(option).__name__
            raise Unsupported(f"grad needs a function that returns a number, not a {kind}{hint}")
        if (x := tensor(option)).ndim:
            shape = ", ".join(str(m.builder.example(n) or "?") for n in x.sizes)
            raise Unsupported(
                f"grad needs a function that returns a scalar, not an array of shape ({shape}"
                f"{',' * (x.ndim == 1)}); return its sum, or use vjp or jvp"
            )
    kinds = {tensor(option).dtype.kind for option in options}
    if "c" in kinds:
        raise Unsupported("grad needs a real result; return its .real or its abs(), or use vjp")
    if "f" not in kinds:
        raise Unsupported("this returns an integer, which has no derivative; compute with floats")
    if isinstance(value, Choice):
        value = call_ops(m, lambda x: Scalar(cast(tensor(x).read(), FLOAT64)), [value])
    return pure(value)


def gradient(
    m: Machine,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    argnums: Sequence[int],
    has_aux: bool,
) -> tuple[Any, tuple[Any, ...]]:
    """What the function returns, and its gradient by each of those arguments."""
    if not all(-len(args) <= k < len(args) for k in argnums):
        raise Unsupported(
            f"argnums is {', '.join(map(str, argnums))}, but the call has {len(args)} positional "
            "arguments; pass those to differentiate by position"
        )
    chosen = {k % len(args): args[k] for k in argnums}
    if len(chosen) < len(argnums):
        raise Unsupported("argnums names an argument twice")
    structures, primals = _flat_inputs(m, chosen)
    derivation = Derivation(m, primals)
    private = dict(zip(chosen, _filled(m, structures, derivation.inputs), strict=True))
    result = derivation.call(function, [private.get(k, x) for k, x in enumerate(args)], kwargs)
    value, aux = _split_aux(m, result, has_aux)

    def transform(closed: Closed, caller: Caller) -> Module:
        return reverse(closed.module, derivation.parameters(), {0: None}, caller)

    inputs = list(map(value_of, derivation.inputs))
    kept = (value, aux) if has_aux else value
    kept, _, gradients = derivation.finish(kept, [_loss(m, value)], transform, inputs)
    return kept, _filled(m, structures, list(map(leaf_like, primals, gradients)))


def _flat_outputs(m: Machine, value: Any) -> tuple[Tree, list[Any]]:
    tree, leaves = trees.flatten(m, value, "the result")
    _require_numbers(tree, "return np.array() of a list that grows, or pass has_aux=True")
    return tree, [holding(x, x.read()) if isinstance(x, Array) else x for x in leaves]


def _sequence(m: Machine, value: Any, name: str) -> tuple[Any, ...]:
    if not issubclass(type_of(usable(value)), tuple | list):
        raise Unsupported(f"the {name} of jvp must be a tuple, with one item for each argument")
    items: tuple[Any, ...] = m.call(tuple, (value,), {})
    return items


def jvp(m: Machine, function: Any, primals: Any, tangents: Any, has_aux: bool) -> tuple[Any, ...]:
    args, directions = _sequence(m, primals, "primals"), _sequence(m, tangents, "tangents")
    if len(args) != len(directions):
        raise Unsupported(f"jvp is given {len(args)} primals, but {len(directions)} tangents")
    structures, leaves = _flat_inputs(m, dict(enumerate(args)))
    pairs = zip(structures, directions, strict=True)
    found = (leaf for tree, value in pairs for leaf in tree.matching(m, value, "tangent"))
    given = [value_of(conformed(x, t, "tangent")) for x, t in zip(leaves, found, strict=True)]
    # A rule that is given for reverse mode is differentiated once more to transpose it.
    derivation = Derivation(m, leaves, order=2)
    result = derivation.call(function, _filled(m, structures, derivation.inputs), {})
    value, aux = _split_aux(m, result, has_aux)
    tree, ends = _flat_outputs(m, value)
    outputs = list(map(value_of, ends))

    def transform(closed: Closed, caller: Caller) -> Module:
        seeds = dict(zip(derivation.parameters(), derivation.parameters(given), strict=True))
        return forward(closed.module, seeds, range(len(outputs)), caller)

    aux, *groups = derivation.finish(aux, outputs, transform, outputs, given)
    both = tuple(tree.filled(m, map(leaf_like, ends, values)) for values in groups)
    return (*both, aux) if has_aux else both


@dataclass(frozen=True, eq=False)
class Pullback:
    """A traced function, with what it takes to run it in reverse.

    It is called with copies of the module's arguments and of its outputs, which `vjp` makes.
    """

    closed: Closed
    inputs: list[Value]  # Parameters of the module.
    structures: list[Tree]
    numbers: list[Any]  # For each input, an example if it is a Python number.
    output: Tree

    def trace(self, m: Machine, saved: Sequence[Any], cotangent: Any) -> tuple[Any, ...]:
        b, module = m.builder, self.closed.module
        count = len(module.body.params)
        arguments = as_arguments(b, module.body.params, list(map(pure, saved[:count])))
        pairs = zip(saved[count:], self.output.matching(m, cotangent, "cotangent"), strict=True)
        seeds = {
            k: value_of(conformed(like, g, "cotangent"))
            for k, (like, g) in enumerate(pairs)
            if is_inexact(tensor(like)) and g is not None
        }
        params = {k: _parameter_like(x) for k, x in seeds.items()}
        body = replace(module.body, params=(*module.body.params, *params.values()))
        seeded = replace(self.closed, module=replace(module, body=body))
        arguments += seeds.values()

        def transform(closed: Closed, caller: Caller) -> Module:
            return reverse(closed.module, self.inputs, dict(params), caller)

        module, horizon = transformed(m, seeded, arguments, transform), Horizon({}, {}, now())
        with b.inside(b.errstate_block()) as block:
            found = inline(b, module, arguments)[len(body.results) :]
        values = b.errstate(ALL_FLAGS, block, found, [outside_type(x, horizon) for x in found])
        return _filled(m, self.structures, list(map(leaf_like, self.numbers, values)))


def _parameter_like(x: Value) -> Value:
    shape = [n if isinstance(n, int) else ir.own_size(k) for k, n in enumerate(x.shape)]
    return Value(ir.dense(x.dtype, shape, dense_order(x)) if x.is_ref else x.type)


def vjp(
    m: Machine,
    function: Any,
    args: Sequence[Any],
    has_aux: bool,
    make: Callable[[Pullback, tuple[Any, ...]], Any],
) -> tuple[Any, ...]:
    """`make(pullback, saved)` gives the function from cotangents to those of the arguments."""
    structures, primals = _flat_inputs(m, dict(enumerate(args)))
    derivation = Derivation(m, primals, order=2)
    result = derivation.call(function, _filled(m, structures, derivation.inputs), {})
    value, aux = _split_aux(m, result, has_aux)
    tree, ends = _flat_outputs(m, value)
    outputs, saved = list(map(value_of, ends)), list[Any]()

    def transform(closed: Closed, caller: Caller) -> Module:
        module = closed.module
        for op in module.body.walk():
            if op.opcode == "call" and op.attrs["routine"].generator is not None:
                why = "vjp cannot repeat a random draw; draw before the call, or use grad"
                raise NoDerivative([(op.location, why)])
        Activity(module, derivation.parameters(), module.body.results[: len(outputs)])
        for x in derivation.arguments:
            saved.append(holding(Array(x), m.builder.load(x)) if x.is_ref else Scalar(x))
        return module

    aux, values, _ = derivation.finish(aux, outputs, transform, ())
    leaves = list(map(leaf_like, ends, values))
    # Only their shapes and dtypes matter.
    saved += (holding(x, x.read()) if isinstance(x, Array) else tensor(x) for x in leaves)
    numbers = [0.0 if kind_of(x) else None for x in primals]
    pullback = Pullback(derivation.closed, derivation.parameters(), structures, numbers, tree)
    both = tree.filled(m, leaves), make(pullback, tuple(saved))
    return (*both, aux) if has_aux else both
