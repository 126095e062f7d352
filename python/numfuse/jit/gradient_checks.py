"""`check_grads`: compares derivatives with central differences of the plain function."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse.jit.gradients import jvp, vjp

Vector: TypeAlias = "np.ndarray[Any, Any]"
# Elements of the arguments that are moved one at a time. Past this many, a sample of them is, and
# all the elements of each array are also moved together.
_MAX_ELEMENTS = 128
_MODES = ("fwd", "rev")
_ROUNDING_ERRORS = 8  # Of the function's result, in units of its last place. An estimate.
_TOLERANCE = 64  # Times the square root of the precision: 1e-6 for float64, and 0.02 for float32.
_excess = operator.attrgetter("excess")


@dataclass(frozen=True)
class Comparison:
    """One derivative, both ways. `excess` is their distance, as a share of what is allowed."""

    mode: str
    element: str
    automatic: float
    numerical: float
    excess: float

    def __str__(self) -> str:
        mode = {"fwd": "forward", "rev": "reverse"}[self.mode]
        return (
            f"the worst derivative is {self.element}: {mode} mode gives {self.automatic:.9g} and "
            f"central differences {self.numerical:.9g}, {self.excess:.3g} times the tolerance apart"
        )


class GradientMismatch(AssertionError):
    def __init__(self, worst: Comparison) -> None:
        super().__init__(worst)
        self.worst = worst


def _mapped(function: Callable[[str, Any], Any], tree: Any, path: str) -> Any:
    """`tree`, with `function(path, leaf)` in place of each floating-point leaf."""
    if isinstance(tree, float | complex | np.generic | np.ndarray):
        return function(path, tree) if np.asarray(tree).dtype.kind in "fc" else tree
    if isinstance(tree, dict):
        return {key: _mapped(function, x, f"{path}[{key!r}]") for key, x in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(function, x, f"{path}[{k}]") for k, x in enumerate(tree)]
        return items if isinstance(tree, list) else tuple.__new__(type(tree), items)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        tree = copy.copy(tree)
        for field in dataclasses.fields(tree):
            value = _mapped(function, getattr(tree, field.name), f"{path}.{field.name}")
            object.__setattr__(tree, field.name, value)
    return tree


class _Vector:
    """Lays the floating-point leaves of a tree end to end, with two places for a complex number."""

    def __init__(self, tree: Any, name: str) -> None:
        self._tree, self._name = tree, name
        self.leaves: dict[str, Vector] = {}
        _mapped(lambda path, x: self.leaves.setdefault(path, np.asarray(x)), tree, name)
        sizes = [x.size * (1 + (x.dtype.kind == "c")) for x in self.leaves.values()]
        self.ends = np.cumsum([0, *sizes])
        self.size = int(self.ends[-1])
        self.epsilon = np.repeat([np.finfo(x.dtype).eps for x in self.leaves.values()], sizes)

    def flat(self, tree: Any, conjugate: bool = False) -> Vector:
        found = _Vector(tree, self._name).leaves
        parts = [np.zeros(0)]
        for path, like in self.leaves.items():
            x = np.array(found[path], np.result_type(like.dtype, float), order="C").reshape(-1)
            parts.append((x.conj() if conjugate else x).view(float))
        return np.concatenate(parts)

    def tree(self, vector: Vector, conjugate: bool = False) -> Any:
        parts = iter(np.split(vector, self.ends[1:-1]))

        def leaf(path: str, like: Any) -> Any:
            model = self.leaves[path]
            x = next(parts).copy().view(np.result_type(model.dtype, float)).reshape(model.shape)
            result = np.empty_like(model)
            result[...] = x.conj() if conjugate else x
            return result if isinstance(like, np.ndarray) else type(like)(result[()])

        return _mapped(leaf, self._tree, self._name)

    def name(self, position: int) -> str:
        k = int(np.searchsorted(self.ends, position, "right")) - 1
        path, x = list(self.leaves.items())[k]
        place, part = divmod(position - int(self.ends[k]), 1 + (x.dtype.kind == "c"))
        index = ", ".join(map(str, np.unravel_index(place, x.shape)))
        return path + f"[{index}]" * bool(index) + (".real", ".imag")[part] * (x.dtype.kind == "c")


class _Direction(NamedTuple):
    name: str
    vector: Vector


def _directions(inputs: _Vector, rng: np.random.Generator) -> Iterator[_Direction]:
    chosen = np.arange(inputs.size)
    if inputs.size > _MAX_ELEMENTS:
        chosen = np.sort(rng.choice(inputs.size, _MAX_ELEMENTS, replace=False))
    for position in chosen.tolist():
        yield _Direction(inputs.name(position), np.eye(1, inputs.size, position)[0])
    if inputs.size > _MAX_ELEMENTS:
        for path, start, stop in zip(inputs.leaves, inputs.ends, inputs.ends[1:], strict=False):
            vector = np.zeros(inputs.size)
            vector[start:stop] = rng.choice([-1.0, 1.0], stop - start)
            yield _Direction(f"(all of {path}, in a random direction)", vector)


class _Checker:
    def __init__(
        self, f: Callable[..., Any], args: tuple[Any, ...], atol: float | None, rtol: float | None
    ) -> None:
        self._f, self._args, self._atol = f, args, atol
        self._inputs, self._rng = _Vector(args, "args"), np.random.default_rng(0)
        self._point = self._inputs.flat(args)
        self._outputs = _Vector(self._run(self._point), "result")
        if not self._inputs.size or not self._outputs.size:
            raise ValueError("check_grads needs floats in both the arguments and the result")
        self._epsilon = max(self._inputs.epsilon.max(), self._outputs.epsilon.max())
        self._rtol = _TOLERANCE * self._epsilon**0.5 if rtol is None else rtol
        size = self._outputs.size
        self._weights = np.ones(1) if size == 1 else self._rng.uniform(0.5, 1.5, size)

    def _run(self, point: Vector) -> Any:
        return self._f(*self._inputs.tree(point))

    def _automatic(self, mode: str, directions: Sequence[_Direction]) -> list[Vector]:
        """The derivative along each direction: of all results, or of their weighted sum."""
        f, args, inputs, outputs = self._f, self._args, self._inputs, self._outputs
        if mode == "fwd":
            return [outputs.flat(jvp(f, args, inputs.tree(d.vector))[1]) for d in directions]
        found = vjp(f, *args)[1](outputs.tree(self._weights, conjugate=True))
        gradient = inputs.flat(found, conjugate=True)
        return [np.array([gradient[d.vector != 0] @ d.vector[d.vector != 0]]) for d in directions]

    def _steps(self, direction: _Direction) -> Iterable[float]:
        """A step suits the size of the element, but one near zero may be on a scale of 1."""
        scale = np.abs(self._point[direction.vector != 0]).mean()
        scale = scale if 0 < scale < np.inf else 1.0
        sizes = dict.fromkeys((scale, max(scale, 1.0), scale / 30))
        return (self._epsilon ** (1 / 3) * size for size in sizes)

    def _slopes(self, direction: _Direction, step: float) -> tuple[Vector, Vector]:
        """The central differences, and how far rounding may have moved them."""
        points = (self._point + sign * step * direction.vector for sign in (1, -1))
        above, below = (self._outputs.flat(self._run(point)) for point in points)
        is_fixed = ~np.isfinite(above) & ((above == below) | (np.isnan(above) & np.isnan(below)))
        above[is_fixed] = below[is_fixed] = 0
        noise = _ROUNDING_ERRORS * self._epsilon * np.abs(above) / step
        return (above - below) / (2 * step), noise

    def comparisons(self, modes: Sequence[str], eps: float | None) -> Iterator[Comparison]:
        directions = list(_directions(self._inputs, self._rng))
        found = {mode: self._automatic(mode, directions) for mode in modes}
        sizes = np.abs(np.concatenate([x for each in found.values() for x in each]))
        floor = _TOLERANCE * self._epsilon * sizes.max(initial=0, where=np.isfinite(sizes))
        for k, direction in enumerate(directions):
            best: dict[str, Comparison] = {}
            for step in self._steps(direction) if eps is None else [eps]:
                slopes, noise = self._slopes(direction, step)
                for mode in modes:
                    this = self._compare(mode, direction, found[mode][k], slopes, noise + floor)
                    best[mode] = min(best.get(mode, this), this, key=_excess)
                if max(map(_excess, best.values())) <= 1:
                    break
            yield from best.values()

    def _compare(
        self, mode: str, direction: _Direction, automatic: Vector, slopes: Vector, noise: Vector
    ) -> Comparison:
        allowed = (noise if self._atol is None else self._atol) + self._rtol * np.abs(slopes)
        if mode == "rev":
            slopes, allowed = self._weights[None] @ slopes, self._weights[None] @ allowed
        excess = np.where(automatic == slopes, 0, np.abs(automatic - slopes) / allowed)
        k = int(np.where(np.isnan(excess), np.inf, excess).argmax())
        is_sum = mode == "rev" and self._outputs.size > 1
        result = "(a random sum of the results)" if is_sum else self._outputs.name(k)
        numbers = automatic[k], slopes[k], np.inf if np.isnan(excess[k]) else excess[k]
        return Comparison(mode, f"d {result} / d {direction.name}", *map(float, numbers))


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = _MODES,
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> Comparison:
    """Compares the derivatives of `f` at `args` with central differences, and gives the worst.

    Args:
        order: Each further order checks the gradient of a random sum of the results in turn.
        modes: "fwd" for `jvp`, and "rev" for `vjp`.
        atol, rtol, eps: The tolerances and the step. By default they suit the dtypes and sizes.

    Raises:
        AssertionError: Some derivative is outside the tolerance. Its `worst` says which.
    """
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not modes or not set(modes) <= set(_MODES) or order < 1:
        raise ValueError(f"check_grads needs an order of 1 or more, and modes from {_MODES}")
    if not isinstance(args, tuple | list):
        raise TypeError("the args of check_grads must be a tuple, with one item for each argument")
    args = tuple(args)
    with np.errstate(all="ignore"):
        worst = max(_Checker(f, args, atol, rtol).comparisons(modes, eps), key=_excess)
    if worst.excess > 1:
        raise GradientMismatch(worst)
    if order == 1:
        return worst
    outputs = _Vector(vjp(f, *args)[0], "result")
    cotangent = outputs.tree(np.random.default_rng(order).uniform(0.5, 1.5, outputs.size))
    higher = check_grads(_pulled(f, cotangent), args, order - 1, modes, atol, rtol, eps)
    return max(worst, higher, key=_excess)


def _pulled(f: Callable[..., Any], cotangent: Any) -> Callable[..., Any]:
    def gradient(*args: Any) -> Any:
        return vjp(f, *args)[1](cotangent)

    return gradient
