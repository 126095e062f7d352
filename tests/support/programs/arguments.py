"""Gives a program its parameters, and calls with arguments of many sizes, dtypes and layouts."""

import re

from tests.support.programs.scope import K, M, N

ARRAYS = {
    "a": ("f", (N, M)),
    "b": ("f", (N, M)),
    "x": ("f", (N,)),
    "y": ("f", (N,)),
    "w": ("f", (M,)),
    "g": ("f", (N, N)),
    "e": ("f", (N, K)),
    "h": ("f", (K, N, M)),
    "c": ("i", (N, M)),
    "u": ("i", (N,)),
    "q": ("b", (N, M)),
    "z": ("c", (N,)),
    "p": ("i", (N,)),  # Indices into an axis of n.
}
# The first two of each kind are the usual ones.
_DTYPES = {
    "f": ["f8", "f4", "f8", "f4", "f2"],
    "i": ["i8", "i4", "i8", "i4", "i2", "i1", "u1", "u2", "u4", "u8"],
    "b": ["?"],
    "c": ["c16", "c8"],
}
_SIZES = {
    "n": [5, 8, 9, 16, 17, 19, 24, 31, 33, 37, 45, 67, 3, 4],
    "m": [4, 3, 7, 8, 16, 17, 18, 21, 35],
    "k": [3, 2, 4, 5],
}
_LAYOUTS = ["C", "F", "strided", "reversed", "padded"]
# For an argument: an earlier one whose memory it may share, and the ways in which it may.
_ALIASES = {
    "b": ("a", ["a", "a[::-1]", "a[:]", "a[:, ::-1]"]),
    "x": ("a", ["a[:, 0]", "a[::-1, -1]"]),
    "y": ("x", ["x", "x[::-1]", "x[:]", "shifted(x, 1)", "shifted(x, -3)"]),
    "w": ("a", ["a[0]", "a[-1, ::-1]"]),
}


def with_arguments(choose, lines, family):
    """The function's source, with the parameters that it uses, and the text of its calls."""
    body = "\n".join(lines)
    words = set(re.findall(r"\b[a-z]+\b", body))
    arrays = {name: spec for name, spec in ARRAYS.items() if name in words}
    found = {a.size: f"{name}.shape[{k}]" for name, s in arrays.items() for k, a in enumerate(s[1])}
    header = [f"    {size} = {found[size]}\n" for size in "nmk" if size in words & found.keys()]
    scalars = [name for name in (*"nmkf", "steps") if name in words and name not in found]
    source = f"def case({', '.join([*arrays, *scalars])}):\n{''.join(header)}{body}\n"
    caller = _Caller(choose, family, arrays, scalars)

    # The first sizes are compiled in; once they vary, they become arguments.
    scales = _scales(family, arrays, body)
    sizes = _sizes(choose, scales, choose.chance(30))
    later = [_sizes(choose, scales, k > 0) for k in range(3)] if choose.chance(35) else [sizes]
    return source, tuple(map(caller.call, [sizes, *later]))


def _scales(family, arrays, body):
    """Factors for n, as large as NumPy's run of the program can afford."""
    is_flat = all(not axes[1:] for _, axes in arrays.values()) and "None]" not in body
    if "for i" in body or "g" in arrays or "@" in body or "dot" in body:
        return [1, 1, 1, 2]
    return [1, 1, 1, 3, 8, 31] if is_flat or family == "sums" else [1, 1, 2, 3]


def _sizes(choose, scales, may_be_tiny):
    sizes = {name: choose.pick(values) for name, values in _SIZES.items()}
    sizes["n"] *= choose.pick(scales)
    if may_be_tiny and choose.chance(15):
        sizes[choose.pick("nm")] = choose.pick([2, 1, 0])
    return sizes


class _Caller:
    def __init__(self, choose, family, arrays, scalars):
        self.choose, self.arrays, self.scalars = choose, arrays, scalars
        mixed = choose.chance(60 if family == "formulas" else 15)
        usual = {kind: choose.pick(dtypes[:2]) for kind, dtypes in _DTYPES.items()}
        self.dtypes = {
            name: choose.pick(_DTYPES[kind]) if mixed else usual[kind]
            for name, (kind, _) in arrays.items()
        }
        layout = choose.pick(["C"] * 6 + ["F", "", ""])
        self.layouts = {name: layout or choose.pick(_LAYOUTS) for name in arrays}
        self.aliases = {
            name: choose.pick(ways)
            for name, (source, ways) in _ALIASES.items()
            if {name, source} <= arrays.keys() and choose.chance(8)
        }
        self.styles = {"small": 8, "special": 8 if family == "formulas" else 1}
        self.styles["rough"] = 6 * (family == "sums")
        self.steps = [3, 4, 5, 7, 2, 1, 0] + [11, 40] * (family in ("stencil", "stepping"))

    def call(self, sizes):
        choose = self.choose
        style = choose.weighted(self.styles)
        texts = [self._array(name, sizes, style) for name in self.arrays]
        given = {**sizes, "f": choose.pick([0.5, 2.0, -1.0, 0.0]), "steps": choose.pick(self.steps)}
        return f"({''.join(f'{text}, ' for text in [*texts, *map(given.get, self.scalars)])})"

    def _array(self, name, sizes, style):
        if name in self.aliases and all(sizes.values()):
            return f"({name} := {self.aliases[name]})"
        shape = tuple(sizes[axis.size] for axis in ARRAYS[name][1])
        dtype, values = ("i8", sizes["n"]) if name == "p" else (self.dtypes[name], style)
        text = f"data{(self.choose.below(100), shape, dtype, values, self.layouts[name])}"
        return f"({name} := {text})" if self.aliases else text
