"""Python on single numbers whose types mix and change, with little NumPy in it."""

_NAMES = ("s1", "s2", "s3")
_LEAVES = [
    *["0", "1", "2", "-3", "7", "0.5", "-0.0", "2.0", "True", "False", "steps", "steps", "f", "n"],
    *["x[0]", "x[-1]", "u[0]", "u[1]", "int(u[2])", "float(x[1])", "np.float32(1.5)", "np.int8(9)"],
    *["2**40", "2**62", "1e300"],
]
# A product has a small factor, so that Python's integers grow slowly.
_FORMS = [
    *["({} + {})", "({} - {})", "({} * 3)", "({} * ({} % 5))", "({} / {})", "({} // {})"] * 2,
    *["({} % {})", "(-{})", "abs({})", "max({}, {})", "min({}, {}, {})", "({} if {} else {})"] * 2,
    *["({} < {})", "({} == {})", "({} <= {} < {})", "({} and {})", "({} or {})", "(not {})"],
    *["int({})", "float({})", "bool({})", "round({})", "math.floor({})", "math.sqrt({})"],
    *["divmod({}, {})[1]", "sum([{}, {}])", "({}, {})[steps % 2]", "({} in (0, {}))"],
    *[
        "(int({}) & 12)",
        "(int({}) >> 1)",
        "(int({}) << 3)",
        "(({} % 9) ** 2)",
        "np.maximum({}, {})",
    ],
    *["x[int({}) % n]", "u[int({})]", "x[:int({})].size", "math.isnan({})", "np.sqrt(abs({}))"],
    *["any(t > {} for t in x)", "sum(t for t in range(steps) if t != {})", "isinstance({}, int)"],
]


class _Scalars:
    def __init__(self, writer):
        self.w, self.choose, self.names = writer, writer.choose, []

    def write(self):
        for name in _NAMES:
            self.w.line(f"{name} = {self.value(self.choose.below(2))}")
            self.names.append(name)
        self.statements(3)

    def value(self, depth=2):
        if depth == 0 or self.choose.chance(20):
            return self.choose.pick(
                self.names if self.names and self.choose.chance(60) else _LEAVES
            )
        form = self.choose.pick(_FORMS)
        return form.format(*(self.value(depth - 1) for _ in range(form.count("{}"))))

    def statements(self, most=2):
        for _ in range(self.choose.between(1, most)):
            deeper = self.w.nesting < 2
            weights = {self.simple: 8, self.leave: 1 + 2 * self.w.in_loop, self.branch: 3 * deeper}
            self.choose.weighted({**weights, self.loop: 4 * deeper, self.helper: deeper})()

    def simple(self):
        a, b = self.choose.pick(_NAMES), self.choose.pick(_NAMES)
        forms = [f"{a} = {{}}", f"{a} += {{}}", f"{a} -= {{}}", f"{a}, {b} = {b}, {{}}"] * 2
        forms += ["x[1] = {}", "u[0] = {}", "x[steps % n] += {}", f"{a} = {b} = {{}}"]
        self.w.line(self.choose.pick(forms).format(self.value(self.choose.between(1, 2))))

    def leave(self):
        ways = [f"return {self.value(1)}", "raise KeyError", f"assert {self.value(1)}"]
        with self.w.block(f"if {self.value(1)}:"):
            self.w.line(self.choose.pick(["break", "continue"] * 3 * self.w.in_loop + ways))

    def branch(self):
        for header in ["if {}:", *self.choose.pick([[], ["else:"], ["elif {}:", "else:"]])]:
            with self.w.block(header.format(self.value(1))):
                self.statements()

    def loop(self):
        name = self.w.fresh("i")
        sources = [
            "range(steps)",
            "range(steps)",
            "range(3)",
            "range(n, 0, -4)",
            "x[:5]",
            "(1, 2.5)",
        ]
        source = self.choose.pick([*sources, None])
        if source is None:
            self.w.line(f"{name} = 0")
        header = f"for {name} in {source}:" if source else f"while {name} < 4 and {self.value(1)}:"
        with self.w.block(header, is_loop=True):
            if source is None:
                self.w.line(f"{name} += 1")
            self.names.append(name)
            self.statements(3)
        if self.choose.chance(80):  # Otherwise it may be read though it was never bound.
            self.names.remove(name)
        if self.choose.chance(20):
            with self.w.block("else:"):
                self.simple()

    def helper(self):
        name = self.w.fresh("call")
        with self.w.block(f"def {name}(given):"):
            self.names.append("given")
            with self.w.block(f"if {self.value(1)}:"):
                self.w.line(f"return {self.value(1)}")
            self.w.line(f"return {self.value(1)}")
            self.names.remove("given")
        self.w.line(f"{self.choose.pick(_NAMES)} = {name}({self.value(1)})")


def scalars(w):
    _Scalars(w).write()
