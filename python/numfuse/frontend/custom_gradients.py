"""Calls of functions that have a gradient of the user's, under differentiation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from numfuse.autodiff import linear
from numfuse.autodiff.closing import as_arguments, inline
from numfuse.autodiff.copying import written_bases, zeros
from numfuse.frontend import trees
from numfuse.frontend.derivations import conformed, detach, fresh, leaf_like, pure, value_of
from numfuse.frontend.errors import Reported
from numfuse.frontend.machine import Machine
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array
from numfuse.ops.conversion import tensor
from numfuse.ops.gradients import CONSTANT, Rule, derived, differentiating, holding, is_inexact
from numfuse.ops.tracing import Unsupported, builder


def _with_value(leaf: Any, x: Value) -> Any:
    return holding(leaf, x) if isinstance(leaf, Array) else leaf_like(leaf, x)


def _replaced(leaves: Sequence[Any], values: Iterable[Value]) -> list[Any]:
    """`leaves`, with `values` in the floating-point ones."""
    remaining = iter(values)
    return [_with_value(x, next(remaining)) if is_inexact(tensor(x)) else x for x in leaves]


def _floats(leaves: Sequence[Any]) -> list[Any]:
    return [x for x in leaves if is_inexact(tensor(x))]


def call_with_rule(
    m: Machine,
    function: Callable[..., Any],
    run: Callable[[Sequence[Any], Mapping[str, Any]], Any],
    rule: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """`run(args, kwargs)` traces the call itself."""
    name = getattr(function, "__name__", "this function")
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
        count = max(
            len(args), len([p for p in bound.signature.parameters.values() if _is_input(p)])
        )
        keywords = list(bound.arguments)[len(args) : min(count, len(bound.args))]
        args = (*args, *(kwargs[key] for key in keywords))
        kwargs = {key: value for key, value in kwargs.items() if key not in keywords}
    except (TypeError, ValueError):
        pass  # The call itself will say what is wrong, if anything is.
    flat = [trees.flatten(m, arg, f"argument {k} of {name}") for k, arg in enumerate(args)]
    inputs = [pure(x) for _, leaves in flat for x in _floats(leaves)]
    constants = iter(derived(CONSTANT, inputs, ()) if inputs else ())
    cut = [
        tree.filled(m, _replaced(leaves, constants)) if _floats(leaves) else arg
        for arg, (tree, leaves) in zip(args, flat, strict=True)
    ]
    last = next(reversed(m.builder.current.ops), None)
    result = run(cut, kwargs)
    arrays = (x for arg in cut for x in trees.flatten(m, arg, "")[1] if isinstance(x, Array))
    since = takewhile(lambda op: op is not last, reversed(m.builder.current.ops))
    if not written_bases(*since).keys().isdisjoint(x.ref for x in arrays if is_inexact(x)):
        raise Unsupported(f"{name} has a registered gradient, but writes to an argument; copy it")
    tree, leaves = trees.flatten(m, result, f"the result of {name}")
    outputs = list(map(pure, _floats(leaves)))
    if not outputs:
        return result
    pullback = _TracedRule(m, name, rule, (tree, leaves), flat, kwargs)
    values = derived(Rule(pullback, name), outputs, [*inputs, *pullback.needs])
    return tree.filled(m, _replaced(leaves, values))


def _is_input(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL


class _TracedRule:
    """The user's rule as a module, traced here, where the outside state that it reads is known.

    `needs` are the other values that it takes, which become further inputs of the `derived` op.
    """

    def __init__(
        self,
        m: Machine,
        name: str,
        rule: Any,
        output: tuple[trees.Tree, list[Any]],
        args: Sequence[tuple[trees.Tree, list[Any]]],
        kwargs: Mapping[str, Any],
    ) -> None:
        b, (tree, leaves), known = m.builder, output, len(m.problems)
        groups = [[fresh(x) if is_inexact(tensor(x)) else x for x in xs] for xs in (leaves, leaves)]
        groups += ([fresh(x) if is_inexact(tensor(x)) else x for x in xs] for _, xs in args)
        probes = [value_of(x) for group in groups for x in _floats(group)]
        state, location, m.state = m.state, b.location, dict(m.state)
        block = b.errstate_block()
        block.contents = {}
        with b.inside(block), differentiating(-1):
            structures = [tree, tree, *(structure for structure, _ in args)]
            given = [x.filled(m, group) for x, group in zip(structures, groups, strict=True)]
            found = m.call(rule, given, kwargs)
            if len(m.problems) > known:
                raise Reported
            b.location = m.last_return or location
            shares = _shares(m, name, found, args)
            self._present = [g is not None for g in shares]
        m.state, b.location = state, location
        self._closed = detach(m, block.close([g for g in shares if g]), probes)
        others = self._closed.arguments
        self._order = [probes.index(x) if x in probes else None for x in others]
        self.needs = [b.load(x) if x.is_ref else x for x in others if x not in probes]

    def __call__(
        self, cotangents: Sequence[Value | None], outputs: Sequence[Value], inputs: Sequence[Value]
    ) -> list[Value | None]:
        b, module, count = builder(), self._closed.module, len(self._present)
        pairs = zip(cotangents, outputs, strict=True)
        probes = [
            *(linear.conjugate(g or zeros(b, y)) for g, y in pairs),
            *outputs,
            *inputs[:count],
        ]
        needs = iter(inputs[count:])
        values = [next(needs) if k is None else probes[k] for k in self._order]
        results = iter(inline(b, module, as_arguments(b, module.body.params, values)))
        shares = [next(results) if present else None for present in self._present]
        found = [g and linear.conjugate(b.load(g) if g.is_ref else g) for g in shares]
        return [*found, *[None] * len(self.needs)]


def _shares(
    m: Machine, name: str, found: Any, args: Sequence[tuple[trees.Tree, list[Any]]]
) -> list[Value | None]:
    """What the rule gives for each floating-point leaf of the arguments, as scalars and arrays."""
    if len(args) == 1 and not (isinstance(found, tuple) and len(found) == 1):
        found = (found,)
    if not isinstance(found, tuple) or len(found) != len(args):
        raise Unsupported(
            f"the gradient of {name} must return a tuple with an item for each of its {len(args)} "
            "positional arguments; use None for those that have no gradient"
        )
    shares: list[Value | None] = []
    for item, (tree, leaves) in zip(found, args, strict=True):
        given = [None] * len(leaves) if item is None else tree.matching(m, item, "gradient")
        for x, g in zip(leaves, given, strict=True):
            if is_inexact(tensor(x)):
                shares.append(None if g is None else value_of(conformed(x, g, "gradient")))
    return shares
