"""Expressions of a wanted kind and shape."""

from tests.support.programs.scope import K, M, N, Scope, shape_text

_CONSTANTS = {
    "f": ["2.0", "0.5", "-1.0", "3.0", "1.0", "0.0", "0.25", "2"],
    "i": ["1", "2", "3", "7", "0", "5"],
    "b": ["np.True_", "np.False_"],
    "c": ["1j", "(2 - 1j)", "2.0"],
}
# In a form, `x` has the kind and shape of the result, and `y` and `z` broadcast to it. Likewise
# `F` and `f` are floats, `I` and `i` integers, `B` and `b` booleans, and `C` is complex.
_ARITHMETIC = ["({x} + {y})", "({y} - {x})", "({x} - {y})", "({x} * {y})", "({y} + {x})"]
_ORDERED = [
    "np.maximum({x}, {y})",
    "np.minimum({y}, {x})",
    "np.where({b}, {x}, {y})",
    "np.where({B}, {y}, {z})",
    "abs({x})",
    "(-{x})",
]
_COMMON = {
    "f": [*_ARITHMETIC * 4, *_ORDERED, "({x} * 0.5)", "({x} + {i})"],
    "i": [*_ARITHMETIC * 2, *_ORDERED, "({x} % 5)", "({x} & {y})", "({x} + {b})"],
    "b": ["({F} < {f})", "({F} > 0)", "({F} >= {f})", "({I} == {i})", "({I} > 1)", "({x} & {y})"],
    "c": [*_ARITHMETIC, "np.conj({x})", "({x} + {f})", "({F} + 1j)", "np.where({b}, {x}, {y})"],
}
# Rounding hides the last bits of a transcendental function, which may differ from NumPy's.
_RARE = {
    "f": [
        *["({x} / {y})", "({y} / {x})", "({x} // {y})", "({x} % {y})", "np.sqrt({x})"] * 2,
        *["np.floor({x})", "np.sign({x})", "np.clip({x}, -2, 3)", "np.square({x})", "({x} * {b})"],
        *["np.float32({x})", "np.float64({I})", "({I} / {i})", "np.sqrt(abs({x}))"],
        "np.rint(np.sin(np.float64({x})) * 8)",
        "np.rint(np.log(np.float64({x})) * 8)",
        "np.rint(np.tanh(np.float64({x})) * 8)",
        "np.rint(np.exp(np.minimum(np.float64({x}), 3)))",
        "np.rint(np.arcsinh(np.float64({x})) * 8)",
        "np.rint(np.arctan2(np.float64({x}), 2) * 8)",
    ],
    "i": [
        *["({x} // {y})", "({x} % {y})", "({x} ^ {y})", "({x} | {y})", "(~{x})", "({x} >> 1)"],
        *["({x} << 2)", "({x} // 3)", "np.sign({x})", "np.clip({x}, 1, 4)", "np.int64({F})"],
        *["np.int32({B})", "np.int64({x})", "np.left_shift({x}, {y})", "np.fmod({x}, {y})"],
    ],
    "b": [
        *["({x} | {y})", "({x} ^ {y})", "np.logical_not({x})", "({F} != {f})", "({I} <= {f})"],
        *["np.isnan({F})", "np.isfinite({F})", "({I} < {i})", "np.logical_and({I}, {f})"],
    ],
    "c": ["(-{x})", "np.complex64({x})"],
}
_SCALAR = {
    "f": ["max({x}, {y})", "min({x}, {y})", "({x} if {b} else {y})", "float({x})", "max({x}, 0)"],
    "i": ["max({x}, {y})", "min({x}, {y})", "({x} if {b} else {y})", "int({x})"],
    "b": ["({x} and {y})", "({x} or {y})", "(not {x})", "(0 < {f} < 3)"],
    "c": ["({x} if {b} else {y})"],
}
_REDUCTIONS = {
    "f": ["sum", "sum", "sum", "max", "min", "mean"],
    "i": ["sum", "sum", "max", "min", "prod"],
    "b": ["any", "all"],
    "c": ["sum"],
}


class _Operands:
    def __init__(self, make):
        self._make = make

    def __getitem__(self, letter):
        return self._make(letter)


class Expressions(Scope):
    def __init__(self, choices):
        super().__init__(choices)
        self.rare = 15  # The percentage of operations that may warn, or leave the whole numbers.
        self.structure = 25  # The percentage that move or combine elements.

    def constant(self, kind):
        return self.choose.pick(_CONSTANTS[kind])

    def leaf(self, kind, axes, broadcast=False):
        choose = self.choose
        if (broadcast or not axes) and choose.chance(20):
            counts = kind in "fi" and self.counters and choose.chance(40)
            return choose.pick(self.counters).name if counts else self.constant(kind)
        whole = not broadcast or choose.chance(65)
        if view := self.any_view(self.readable(kind), axes, not whole):
            return view
        if broadcast or not axes:
            return self.constant(kind)
        if kind != "f" and self.readable("f"):
            form = {"b": "({} > 0)", "i": "np.int64({})", "c": "({} + 1j)"}[kind]
            return form.format(self.leaf("f", axes))
        if axes[1:]:
            operator = "&" if kind == "b" else choose.pick("+*")
            rows, columns = self.leaf(kind, axes[:-1]), self.leaf(kind, axes[-1:])
            return f"({rows}[..., None] {operator} {columns})"
        form = {"b": "({} > 1)", "i": "{}", "f": "({} - 2.0)", "c": "({} * 1j)"}[kind]
        return form.format(f"np.arange({axes[0].length})")

    def value(self, kind, axes=(), depth=2, broadcast=False):
        """With `broadcast`, an expression whose shape only broadcasts to the axes."""
        choose = self.choose
        if depth <= 0 or not choose.chance(85):
            return self.leaf(kind, axes, broadcast)
        if choose.chance(self.structure):
            if broadcast and axes and choose.chance(30):
                return self.reduction(kind, axes[1:], depth)
            forms = [self.reduction, self.reduction, self.product]
            forms += [self.shifted, self.gathered, self.rearranged] if axes else []
            return choose.pick(forms)(kind, axes, depth)
        forms = _RARE if choose.chance(self.rare) else _COMMON
        forms = _SCALAR if not axes and choose.chance(15) else forms
        form = choose.pick(forms[kind])
        if kind == "f" and self.readable("c") and choose.chance(20):
            form = choose.pick(["np.real({C})", "np.imag({C})"])
        if not axes and form.startswith("np.where"):
            form += "[()]"
        return self.fill(form, kind, axes, depth - 1)

    def fill(self, form, kind, axes, depth):
        def operand(letter):
            own = kind if letter in "xyz" else letter.lower()
            return self.value(own, axes, depth, letter != "x" and letter.islower())

        return form.format_map(_Operands(operand))

    def _summed_axis(self, axes):
        return self.part(self.choose.pick([K] if axes[1:] else [M, N, K]))

    def reduction(self, kind, axes, depth):
        choose = self.choose
        if axes[2:]:
            return self.leaf(kind, axes)
        at, summed = choose.between(0, len(axes)), self._summed_axis(axes)
        source = (*axes[:at], summed, *axes[at:])
        if not axes and choose.chance(35):
            source, at = (self.part(N), self.part(M)), None
        name, where = choose.pick(_REDUCTIONS[kind]), f"axis={at}" if axes else ""
        operand = self.value(kind, source, depth - 1)
        if kind == "i" and choose.chance(35):
            name = choose.pick(["sum", "argmax", "argmin"])
            operand = self.value("b" if name == "sum" else choose.pick("fi"), source, depth - 1)
        elif name == "sum" and choose.chance(20):
            mask = self.value("b", source, depth - 1)
            return f"{operand}.sum({where}, where={mask})" if axes else f"{operand}[{mask}].sum()"
        if name in ("max", "min") and summed.slices:
            where = f"axis={at}, initial=1"
        return f"{operand}.{name}({where})"

    def product(self, kind, axes, depth):
        if axes[2:] or kind == "b":
            return self.leaf(kind, axes)
        split = 1 if axes[1:] else self.choose.between(0, len(axes))
        summed = self.part(self.choose.pick([M, N, K]))
        left = self.value(kind, (*axes[:split], summed), depth - 1)
        right = self.value(kind, (summed, *axes[split:]), depth - 1)
        return self.choose.pick(["({} @ {})", "({} @ {})", "np.dot({}, {})"]).format(left, right)

    def shifted(self, kind, axes, depth):
        choose = self.choose
        at = choose.below(len(axes))
        axis = axes[at]
        if axis.slices or choose.chance(50):
            shift = choose.pick(["1", "-1", "2", "-3", "steps", *(c.name for c in self.counters)])
            return f"np.roll({self.value(kind, axes, depth - 1)}, {shift}, {at})"
        widths = choose.pick([(1, 1), (1, 0), (0, 2)])
        mode = choose.pick(["constant", "edge", "wrap", "reflect"])
        pads = tuple(widths if k == at else (0, 0) for k in range(len(axes)))
        if choose.chance(50):
            start = choose.between(0, sum(widths))
            key = f"{':, ' * at}{start}:{start - sum(widths) or ''}"
            return f"np.pad({self.value(kind, axes, depth - 1)}, {pads}, '{mode}')[{key}]"
        inner = (*axes[:at], axis._replace(cut=axis.cut + sum(widths)), *axes[at + 1 :])
        return f"np.pad({self.value(kind, inner, depth - 1)}, {pads}, '{mode}')"

    def indices(self, into, axes):
        """An integer array that indexes the axis `into`."""
        if into == N and axes == (N,) and self.choose.chance(70):
            return "p"
        return f"({self.value('i', axes, 1)} % {into.length})"

    def gathered(self, kind, axes, depth):
        choose = self.choose
        into, at = choose.pick([N, M]), choose.below(len(axes))
        if choose.chance(30):
            first, second = self.indices(N, axes), self.indices(M, axes[-1:])
            return f"{self.value(kind, (N, M), depth - 1)}[{first}, {second}]"
        source = self.value(kind, (*axes[:at], into, *axes[at + 1 :]), depth - 1)
        return f"{source}[{':, ' * at}{self.indices(into, axes[at : at + 1])}]"

    def rearranged(self, kind, axes, depth):
        at = self.choose.below(len(axes))
        lead, shape = ":, " * at, shape_text(axes)
        forms = [
            "{x}.copy()",
            f"np.flip({{x}}, {at})",
            f"np.concatenate(({{x}}[{lead}1:], {{x}}[{lead}:1]), {at})",
            f"np.stack(({{x}}, {{x}}), {at})[{lead}{self.choose.pick(['0', '1', 'steps % 2'])}]",
            f"{{x}}.ravel()[::-1].reshape({shape})",
            f"np.repeat({{x}}, 2, {at})[{lead}1::2]",
            f"np.full({shape}, {self.constant(kind)})",
        ]
        forms += [f"np.cumsum({{x}}, {at})", f"np.sort({{x}}, {at}, 'stable')"] * (kind in "fi")
        forms += ["np.tril({x})", "np.triu({x}, 1)"] * (len(axes) == 2)
        return self.fill(self.choose.pick(forms), kind, axes, depth - 1)
