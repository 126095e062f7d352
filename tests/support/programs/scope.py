"""The names that a program has so far, and ways to index them that usually stay in range."""

from contextlib import contextmanager
from typing import NamedTuple


class Axis(NamedTuple):
    """`size - cut` elements; or, with `slices`, what each of those takes from a whole axis."""

    size: str
    cut: int = 0
    slices: tuple[str, ...] = ()

    @property
    def length(self):
        if self.slices:
            return f"np.arange({self.size})[{self.slices[0]}].size"
        return f"({self.size} - {self.cut})" if self.cut else self.size

    def holds(self, other):
        if self.slices or other.slices:
            return self in (other, Axis(other.size))
        return self.size == other.size and self.cut <= other.cut


N, M, K = map(Axis, "nmk")


class Variable(NamedTuple):
    name: str
    kind: str  # As in `dtype.kind`, with "i" for all integers.
    axes: tuple[Axis, ...] = ()


class Counter(NamedTuple):
    """A loop variable that runs within `range(low, size - high)`."""

    name: str
    size: str
    low: int = 0
    high: int = 0


def shape_text(axes):
    return f"({''.join(f'{axis.length}, ' for axis in axes)})"


def plus(name, offset):
    return f"{name} {'+-'[offset < 0]} {abs(offset)}" if offset else name


class Scope:
    def __init__(self, choices):
        self.choose = choices
        self.variables, self.counters = [], []
        self.hidden = set()  # Names that expressions may not read.
        self.wild = 10  # The percentage of indices that are more than a counter and an offset.
        self.transposes = True
        self._names = 0

    def fresh(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    @contextmanager
    def hiding(self, *variables):
        outer, self.hidden = self.hidden, self.hidden | {v.name for v in variables}
        yield
        self.hidden = outer

    def readable(self, kind):
        return [v for v in self.variables if v.kind == kind and v.name not in self.hidden]

    def position(self, axis):
        """An integer index into the axis."""
        choose, length = self.choose, axis.length
        own = [c for c in self.counters if c.size == axis.size and not axis.slices]
        if self.counters and choose.chance(self.wild):
            i = choose.pick(own or self.counters).name
            return choose.pick(
                [
                    f"({i} + 1) % {length}",
                    f"({i} - 2) % {length}",
                    f"min({i} + 1, {length} - 1)",
                    f"max({i} - 1, 0) % {length}",
                    f"{i} * 3 % {length}",
                    f"{i} // 2 % {length}",
                    f"p[{i} % n] % {length}",
                    *([f"{length} - 1 - {i}", f"{i} - 1", f"-{i}", f"{i} + 1"] if own else []),
                ]
            )
        if not own:
            return choose.pick(["0", "-1", "1", "-2", f"{length} // 2"])
        counter = own[-1] if choose.chance(60) else choose.pick(own)
        if counter.high + counter.low < axis.cut:
            return f"{counter.name} % {length}"
        offset = choose.between(-counter.low, counter.high - axis.cut)
        centred = counter.high >= axis.cut and choose.chance(40)
        return plus(counter.name, 0 if centred else offset)

    def _slice(self, axis, wanted):
        if axis == wanted:
            return "::-1" if self.choose.chance(self.wild // 2) else ":"
        if wanted.slices:
            return self.choose.pick(wanted.slices)
        spare = wanted.cut - axis.cut
        start = self.choose.between(0, spare)
        return f"{start or ''}:{start - spare or ''}"

    def _matching(self, variable, axes):
        """For each wanted axis, an axis of the variable that holds it, or None."""
        free, found = list(range(len(variable.axes))), []
        if self.transposes and self.choose.chance(self.wild * 2):
            free.reverse()
        for wanted in axes:
            found.append(next((k for k in free if variable.axes[k].holds(wanted)), None))
            free = [k for k in free if k != found[-1]]
        return found

    def view(self, variable, axes, broadcast=False):
        """The variable, indexed down to these axes; None if that cannot be done."""
        found = self._matching(variable, axes)
        used = [k for k in found if k is not None]
        in_order = used == sorted(used)
        if (None in found and not broadcast) or not (in_order or self.transposes):
            return None
        keys = [
            self._slice(axis, axes[found.index(k)]) if k in found else self.position(axis)
            for k, axis in enumerate(variable.axes)
        ]
        while keys and keys[-1] == ":":
            keys.pop()
        text = f"{variable.name}[{', '.join(keys)}]" if keys else variable.name
        if not in_order:
            text += f".transpose{tuple(map(sorted(used).index, used))}" if used[2:] else ".T"
        if used and None in found[found.index(used[0]) :]:
            text += f"[{', '.join('None' if k is None else ':' for k in found)}]"
        return text

    def any_view(self, variables, axes, broadcast=False):
        views = [self.view(v, axes, broadcast) for v in variables]
        views = [view for view in views if view]
        # Later names are preferred, which chains statements to each other.
        return self.choose.pick(views + views[-2:]) if views else None

    def part(self, axis):
        """The axis, or a part of it."""
        choose = self.choose
        if axis.slices or not choose.chance(40):
            return axis
        own, n = [c.name for c in self.counters if c.size == axis.size], axis.size
        if axis.cut or not choose.chance(70 if own else 15):
            return axis._replace(cut=axis.cut + choose.between(1, 2))
        if not own:
            return Axis(n, 0, ("1::2", ":-1:2", f":{n} // 2"))
        i = choose.pick(own)
        before, after = (f":{i}", f":{i}", f"{n} - {i}:"), (f"{i} + 1:", f":-1 - {i}")
        return Axis(n, 0, choose.pick([before, after, after[:1], (f"{i}:",), (f":{i} + 1",)]))
