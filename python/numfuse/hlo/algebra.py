"""The integer algebra of sizes, offsets and loop bounds.

An `Index` is a plain `int` or an `Expr`: a polynomial over atoms, kept in one canonical form so
that `==` recognises equal expressions. Atoms carry bounds, which `nonnegative` reasons with.
Arithmetic is that of unbounded integers: whoever builds an expression must know that it fits in
64 bits.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
# Substitutions that one proof may make. Bounds rarely chain through more than four loops and a
# few clamps, and the search is exponential in this depth.
_PROOF_DEPTH = 7

Index: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Index, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"
_serials = itertools.count()
_era = 0  # Another starts whenever the bounds of a symbol change.


class Atom:
    """A factor of a monomial. `key` orders atoms; `lows` and `highs` all bound it."""

    __slots__ = ("_era", "_expr", "_interval", "key")
    key: tuple[Any, ...]
    _era: int  # In which `_interval` was found.
    _interval: tuple[int, int]

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    @property
    def expr(self) -> Expr:
        try:
            return self._expr
        except AttributeError:
            self._expr: Expr = Expr({(self,): 1})
            return self._expr


class Symbol(Atom):
    """An integer known only at run time. `source` says where it comes from."""

    __slots__ = ("high", "low", "source")

    def __init__(self, source: Any, low: Index = INT64_MIN, high: Index = INT64_MAX) -> None:
        self.source, self.low, self.high = source, low, high
        self.key, self._era = (next(_serials), ""), -1

    def __setattr__(self, name: str, value: Any) -> None:
        global _era
        _era += name in ("low", "high") and hasattr(self, name)
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"s{self.key[0]}"


class Apply(Atom):
    """`kind(a, b)`, for `div`, `mod`, `min` and `max`; or `dim`: axis `a`, of extent `b`."""

    __slots__ = ("_hash", "a", "b", "kind")

    def __init__(self, kind: str, a: Index, b: Index) -> None:
        self.kind, self.a, self.b = kind, a, b
        self._hash, self._era = hash((kind, a, b)), -1
        inner = [atom.key[0] for part in (a, b) for atom in atoms(part)]
        newest = math.inf if kind == "dim" else max(inner)
        self.key = (newest, kind, _key(a), _key(b))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Apply)
            and self._hash == other._hash
            and (self.kind, self.a, self.b) == (other.kind, other.a, other.b)
        )

    def __repr__(self) -> str:
        return f"d{self.a}" if self.kind == "dim" else f"{self.kind}({self.a}, {self.b})"


class Expr:
    """A polynomial that is not a constant. `terms` maps monomials to non-zero coefficients."""

    __slots__ = ("_hash", "_leaves", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._leaves: frozenset[Atom] | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is known only at run time")

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int) and not other:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return polynomial(terms)

    def __mul__(self, other: Index) -> Index:
        if isinstance(other, int):
            return self if other == 1 else polynomial({m: c * other for m, c in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for (m1, c1), (m2, c2) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(m1 + m2))
            terms[monomial] = terms.get(monomial, 0) + c1 * c2
        return polynomial(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Index) -> Index:
        return floor_divide(other, self)

    def __mod__(self, other: Index) -> Index:
        return modulo(self, other)

    def __rmod__(self, other: Index) -> Index:
        return modulo(other, self)

    def __repr__(self) -> str:
        return format_index(self, repr)


def polynomial(terms: Mapping[Monomial, int]) -> Index:
    kept = {monomial: c for monomial, c in terms.items() if c}
    return Expr(kept) if len(kept) > (() in kept) else kept.get((), 0)


def terms_of(e: Index) -> Mapping[Monomial, int]:
    return e.terms if isinstance(e, Expr) else {(): e}


def _key(e: Index) -> tuple[Any, ...]:
    return tuple(sorted((tuple(a.key for a in m), c) for m, c in terms_of(e).items()))


def atoms(e: Index) -> Iterator[Atom]:
    """The atoms that are factors of `e`'s own monomials."""
    return (atom for monomial in terms_of(e) for atom in monomial)


def leaves(e: Index) -> frozenset[Atom]:
    """The symbols and axes that `e` depends on."""
    if not isinstance(e, Expr):
        return frozenset()
    if e._leaves is None:
        found: set[Atom] = set()
        for atom in atoms(e):
            if isinstance(atom, Apply) and atom.kind != "dim":
                found |= leaves(atom.a) | leaves(atom.b)
            else:
                found.add(atom)
        e._leaves = frozenset(found)
    return e._leaves


def symbols(e: Index) -> list[Symbol]:
    return sorted(atom for atom in leaves(e) if isinstance(atom, Symbol))


def dims(shape: Sequence[Index]) -> Shape:
    """One index variable per axis of `shape`, with which to write an index map."""
    return tuple(map(_dim, range(len(shape)), shape))


@functools.lru_cache(maxsize=512)
def _dim(axis: Index, extent: Index) -> Index:
    return 0 if extent == 1 else Apply("dim", axis, extent).expr


def axes_of(e: Index) -> set[int]:
    """The numbers of the axes that a component of an index map depends on."""
    return {a.a for a in leaves(e) if isinstance(a, Apply) and isinstance(a.a, int)}


def product(factors: Iterable[Index]) -> Index:
    result: Index = 1
    for factor in factors:
        result = result * factor
    return result


def dot(a: Iterable[Index], b: Iterable[Index]) -> Index:
    result: Index = 0
    for x, y in zip(a, b, strict=True):
        result = result + x * y
    return result


@functools.lru_cache(maxsize=512)
def split_linear(e: Index, atom: Atom) -> tuple[Index, Index] | None:
    """(slope, rest) with `e == slope * atom + rest`, if neither depends on `atom`."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, c in terms_of(e).items():
        if atom in monomial:
            k = monomial.index(atom)
            slope[monomial[:k] + monomial[k + 1 :]] = c
        else:
            rest[monomial] = c
    parts = polynomial(slope), polynomial(rest)
    if any(atom in leaves(part) or atom in atoms(part) for part in parts):
        return None
    return parts


def rewrite(e: Index, replace: Callable[[Atom], Index | None]) -> Index:
    """`e` with each atom replaced, and simplified anew. `None` keeps an atom."""
    if not isinstance(e, Expr):
        return e
    terms: dict[Monomial, int] = {}
    for monomial, c in e.terms.items():
        term: Index = c
        for atom in monomial:
            new = replace(atom)
            if new is None and isinstance(atom, Apply):
                new = _BUILD[atom.kind](rewrite(atom.a, replace), rewrite(atom.b, replace))
            term = term * (atom.expr if new is None else new)
        for m, k in terms_of(term).items():
            terms[m] = terms.get(m, 0) + k
    return polynomial(terms)


def substitute(e: Index, values: Mapping[Any, Index]) -> Index:
    return rewrite(e, values.get)


def apply_map(index_map: Sequence[Index], at: Sequence[Index]) -> Shape:
    """The index map evaluated with axis `k` standing for `at[k]`."""

    def axis(atom: Atom) -> Index | None:
        if isinstance(atom, Apply) and atom.kind == "dim" and isinstance(atom.a, int):
            return at[atom.a]
        return None

    return tuple(rewrite(e, axis) for e in index_map)


def expand_remainders(e: Index) -> Index:
    """Writes `a % b` as `a - b * (a // b)`, so that unravelling and ravelling cancel."""

    def expand(atom: Atom) -> Index | None:
        if isinstance(atom, Apply) and atom.kind == "mod":
            return expand_remainders(atom.a) - atom.b * floor_divide(atom.a, atom.b)
        return atom.expr

    return rewrite(e, expand)


def offset_of(index: Sequence[Index], strides: Sequence[Index]) -> Index:
    """The flat position of `index`, in its simplest form."""
    offset = dot(index, strides)
    if any(isinstance(atom, Apply) and atom.kind == "mod" for atom in atoms(offset)):
        expanded = expand_remainders(offset)
        if _compound_count(expanded) < _compound_count(offset):
            return expanded
    return offset


def _compound_count(e: Index) -> int:
    return len({a for a in atoms(e) if isinstance(a, Apply) and a.kind != "dim"})


def growth(index_map: Sequence[Index]) -> int:
    """About how many times longer an index gets by going through the map; 1 unless it divides."""

    def axes(e: Index) -> Iterator[Index]:
        for atom in atoms(e):
            if isinstance(atom, Apply):
                yield from (atom.a,) if atom.kind == "dim" else (*axes(atom.a), *axes(atom.b))

    mentions = [axis for e in index_map if _compound_count(e) for axis in axes(e)]
    return max(map(mentions.count, set(mentions)), default=1)


def unravel(flat: Index, shape: Sequence[Index]) -> Shape:
    """The index of element number `flat` of `shape`, in C order."""
    index: list[Index] = []
    for n in reversed(shape[1:]):
        index.append(modulo(flat, n))
        flat = floor_divide(flat, n)
    return (flat, *reversed(index)) if shape else ()


def interval(e: Index) -> tuple[int, int]:
    """Numbers between which `e` lies, both included."""
    if not isinstance(e, Expr):
        return e, e
    low = high = 0
    for monomial, c in e.terms.items():
        lo = hi = c
        for atom in monomial:
            if atom._era != _era:
                atom._interval, atom._era = _atom_interval(atom), _era
            x, y = atom._interval
            corners = x * lo, x * hi, y * lo, y * hi
            lo, hi = min(corners), max(corners)
        low, high = low + lo, high + hi
    return low, high


def _atom_interval(atom: Atom) -> tuple[int, int]:
    if isinstance(atom, Symbol):
        low = interval(atom.low)[0]
        return low, max(low, interval(atom.high)[1])
    assert isinstance(atom, Apply)
    (a_low, a_high), (b_low, b_high) = interval(atom.a), interval(atom.b)
    if atom.kind == "min":
        return min(a_low, b_low), min(a_high, b_high)
    if atom.kind == "max":
        return max(a_low, b_low), max(a_high, b_high)
    if atom.kind == "div":
        corners = [a // max(b, 1) for a in (a_low, a_high) for b in (b_low, b_high)]
        return min(corners), max(corners)
    return 0, max(b_high - 1, 0)


def nonnegative(e: Index, depth: int = _PROOF_DEPTH) -> bool:
    """True only if `e >= 0` follows from the bounds of its atoms."""
    low, high = interval(e)
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    # The newest atom is bounded in terms of older ones, so eliminating it makes progress.
    atom = max(atoms(e))
    parts = split_linear(e, atom)
    if parts is None:
        return False
    slope, rest = parts
    slope_low, slope_high = interval(slope)
    if slope_low < 0 < slope_high:
        return False
    rising = slope_low >= 0

    def holds_at(bound: Index) -> bool:
        return nonnegative(slope * bound + rest, depth - 1)

    if isinstance(atom, Symbol):
        return holds_at(atom.low if rising else atom.high)
    assert isinstance(atom, Apply)
    a, b = atom.a, atom.b
    if atom.kind in ("min", "max"):
        both = rising == (atom.kind == "min")
        return (all if both else any)(holds_at(x) for x in (a, b))
    if atom.kind == "div":
        if interval(b)[0] < 1:
            return rising and nonnegative(a, depth - 1) and holds_at(0)
        # b * (a // b) lies in [a - b + 1, a], and the integer e is >= 0 once b * e > -b.
        return nonnegative(slope * (a - b + 1 if rising else a) + rest * b + b - 1, depth - 1)
    if atom.kind == "mod" and interval(b)[0] < 1:
        b = maximum(b, 1)
    return holds_at(0 if rising else b - 1)


def _divide(a: Index, b: Index) -> tuple[Index, Index, bool]:
    """(q, r, exact) with `a == q * b + r`, where `exact` says that `0 <= r < b`."""
    lead, factor = max(terms_of(b).items(), key=lambda term: (len(term[0]), term[0]))
    quotient: dict[Monomial, int] = {}
    for monomial, c in terms_of(a).items():
        others = list(monomial)
        if c % factor == 0 and all(x in others and not others.remove(x) for x in lead):  # type: ignore[func-returns-value]
            quotient[tuple(others)] = c // factor
    q = polynomial(quotient)
    r = a - q * b
    bucket = interval(r)[0] // b if isinstance(b, int) else 0
    for step in (bucket, bucket + 1, bucket - 1):
        if nonnegative(r - step * b) and nonnegative((step + 1) * b - 1 - r):
            return q + step, r - step * b, True
    return (q, r, False) if len(terms_of(b)) == 1 else (0, a, False)


def floor_divide(a: Index, b: Index) -> Index:
    """`a // b` for positive `b`. Other divisors arise only in empty loops, and count as 1."""
    if isinstance(b, int) and (isinstance(a, int) or b <= 1):
        return a // b if b > 1 else a
    q, r, exact = _divide(a, b)
    if exact:
        return q
    return q + (r // b if isinstance(r, int) and isinstance(b, int) else Apply("div", r, b).expr)


def modulo(a: Index, b: Index) -> Index:
    """`a % b` for positive `b`."""
    if isinstance(b, int) and (isinstance(a, int) or b <= 1):
        return a % b if b > 1 else 0
    _, r, exact = _divide(a, b)
    return r if exact else Apply("mod", r, b).expr


def minimum(a: Index, b: Index) -> Index:
    if nonnegative(b - a):
        return a
    return b if nonnegative(a - b) else unsimplified("min", a, b)


def maximum(a: Index, b: Index) -> Index:
    if nonnegative(a - b):
        return a
    return b if nonnegative(b - a) else unsimplified("max", a, b)


def unsimplified(kind: str, a: Index, b: Index) -> Index:
    """`kind(a, b)` as it stands, unless both are numbers."""
    if isinstance(a, int) and isinstance(b, int):
        return _BUILD[kind](a, b)
    return Apply(kind, *(sorted((a, b), key=_key) if kind in ("min", "max") else (a, b))).expr


def last_iteration(count: Index) -> Index:
    """The upper bound of a loop variable. Where the body runs, `max(n, 0)` is `n`."""
    for atom in atoms(count):
        if isinstance(atom, Apply) and atom.kind == "max" and atom.a == 0 and atom.expr == count:
            return atom.b - 1
    return count - 1


_BUILD: dict[str, Callable[[Index, Index], Index]] = {
    "div": floor_divide,
    "mod": modulo,
    "min": minimum,
    "max": maximum,
    "dim": _dim,
}


def format_index(e: Index, name: Callable[[Symbol], str]) -> str:
    """`e` in Python's syntax, with `div` and `mod` as functions."""

    def factor(atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return name(atom)
        assert isinstance(atom, Apply)
        if atom.kind == "dim":
            return f"d{atom.a}"
        parts = [format_index(atom.a, name), format_index(atom.b, name)]
        return f"{atom.kind}({', '.join(sorted(parts) if atom.kind in ('min', 'max') else parts)})"

    terms = []
    for monomial, c in terms_of(e).items():
        factors = sorted(map(factor, monomial))
        text = " * ".join([str(abs(c))] * (abs(c) != 1 or not factors) + factors)
        terms.append((not factors, c < 0, text))
    text = "".join(f" {'-' if negative else '+'} {t}" for _, negative, t in sorted(terms))
    return text[3:] if text[1] == "+" else "-" + text[3:]
