"""Statements: assignments, writes through views, and control flow."""

from contextlib import contextmanager

from tests.support.programs.expressions import Expressions
from tests.support.programs.scope import Counter, K, M, N, Variable, plus, shape_text

_UPDATES = {"f": ["+=", "-=", "+=", "*="], "i": ["+=", "-=", "^=", "*="], "b": ["|=", "^=", "&="]}
_UPDATES["c"] = ["+=", "-="]
_MAX_NESTING = 3


class Writer(Expressions):
    """Each of `extras` is a function of the writer, which may be called to write a statement."""

    def __init__(self, choices, extras=()):
        super().__init__(choices)
        self.lines, self.extras = [], extras
        self.nesting, self.in_loop = 0, False
        self.kinds = "ffffiib"

    def line(self, text):
        self.lines.append("    " * (self.nesting + 1) + text)

    @contextmanager
    def block(self, header, counter=None, is_loop=False):
        """A compound statement. The names that are bound inside are forgotten after it."""
        self.line(header)
        outer = self.variables, self.counters, self.in_loop, len(self.lines)
        self.variables, self.counters = (
            [*self.variables],
            [*self.counters, *[counter] * bool(counter)],
        )
        self.nesting, self.in_loop = self.nesting + 1, self.in_loop or is_loop
        yield counter
        if len(self.lines) == outer[3]:
            self.line("pass")
        self.variables, self.counters, self.in_loop, _ = outer
        self.nesting -= 1

    def bind(self, kind, axes, text):
        variable = Variable(self.fresh("v" if axes else "s"), kind, axes)
        self.line(f"{variable.name} = {text}")
        self.variables.append(variable)
        return variable

    def arrays(self):
        return [v for v in self.variables if v.axes and v.name != "p"]

    def scalars(self):
        return [v for v in self.variables if not v.axes and v.name != "steps"]

    def some_axes(self, variable=None):
        """Axes that the variable can be indexed down to. Loops tend to take the place of theirs."""
        variable = variable or self.choose.pick(self.arrays())
        looped = {counter.size for counter in self.counters}
        kept = (a for a in variable.axes if not self.choose.chance(70 if a.size in looped else 15))
        return tuple(map(self.part, kept))

    def statements(self, most):
        for _ in range(self.choose.between(1, most)):
            self.statement()

    def statement(self):
        if self.extras and self.choose.chance(20):
            self.choose.pick(self.extras)(self)
            return
        deeper = self.nesting < _MAX_NESTING
        weights = {
            self.store: 10,
            self.assign: 5,
            self.rebind: 5,
            self.name_view: 1,
            self.masked_store: 2,
            self.scatter: 1,
            self.ufunc_out: 1,
            self.swap: 1,
            self.compress: 1,
            self.leave: 2 * self.in_loop,
            self.for_loop: deeper * (6 - 2 * self.nesting),
            self.branch: deeper * 3,
            self.while_loop: deeper * 1,
            self.errstate: deeper * self.choose.chance(30),
        }
        self.choose.weighted(weights)()

    def assign(self, axes=None, kind=None):
        kind = kind or self.choose.pick(self.kinds)
        if axes is None:
            axes = self.some_axes() if self.choose.chance(70) else ()
        if kind != "b" and self.choose.chance(10 if axes else 40):
            dtype = {"f": "float", "i": "int", "c": "complex"}[kind]
            zeros = f"np.zeros({shape_text(axes)}, {dtype})"
            return self.bind(kind, axes, zeros if axes else self.choose.pick(["0", f"{dtype}(1)"]))
        return self.bind(kind, axes, self.value(kind, axes))

    def name_view(self):
        variable = self.choose.pick(self.arrays())
        axes = self.some_axes(variable)
        self.bind(variable.kind, axes, self.view(variable, axes) or self.leaf(variable.kind, axes))

    def rebind(self, variable=None):
        choose = self.choose
        variable = variable or choose.pick(self.scalars() * 3 + self.arrays())
        name, kind, axes = variable
        if kind == "i" and not axes:  # Python's integers must not grow without bound.
            with self.hiding(*self.scalars()):
                step = self.value(kind, depth=1)
            forms = [
                f"+= {step}",
                "+= 1",
                f"= ({name} * 3 + {step}) % 101",
                f"= max({name}, {step})",
            ]
            self.line(f"{name} {choose.pick(forms)}")
            return
        forms = [f"{name} = {{x}}", f"{name} = {name} {_UPDATES[kind][0][0]} {{y}}"]
        forms += [f"{name} {choose.pick(_UPDATES[kind])} {{y}}"]
        forms += [f"{name} = {name} * 0.5 - {{y}}"] * (kind == "f")
        self.line(self.fill(choose.pick(forms), kind, axes, choose.between(1, 2)))

    def operator(self, kind):
        return self.choose.pick(_UPDATES[kind]) if self.choose.chance(40) else "="

    def target(self, variable=None, axes=None):
        variable = variable or self.choose.pick(self.arrays())
        axes = self.some_axes(variable) if axes is None else axes
        view = self.view(variable, axes)
        return (
            (variable.kind, axes, view) if view else (variable.kind, variable.axes, variable.name)
        )

    def store(self, variable=None, axes=None, depth=2):
        kind, axes, view = self.target(variable, axes)
        view += "" if view.endswith("]") else "[...]"
        value = self.value(kind, axes, depth, self.choose.chance(20))
        self.line(f"{view} {self.operator(kind)} {value}")

    def masked_store(self):
        kind, axes, view = self.target()
        if not axes:
            self.store()
            return
        # NumPy reads a mask while it writes, so one that overlaps the target has no set meaning.
        mask = self.bind("b", axes, self.value("b", axes, 1) + ".copy()" * (kind == "b")).name
        forms = [self.constant(kind), f"{{x}}[{mask}]"]
        if kind in "fi":
            forms += [f"{view}[{mask}] * {{x}}[{mask}] + 1", f"{{x}}[{mask}] // {{x}}[{mask}]"]
        forms += [f"np.sqrt({{x}}[{mask}])"] * (kind == "f")
        value = self.fill(self.choose.pick(forms), kind, axes, self.choose.below(2))
        self.line(f"{view}[{mask}] {self.operator(kind)} {value}")

    def scatter(self):
        variable, along = self.choose.pick(self.arrays()), self.choose.pick([N, M])
        name, kind, (into, *rest) = variable
        index = self.indices(into, (along,))
        value = self.value(kind, (along, *rest), 1, self.choose.chance(30))
        forms = [f"{name}[{index}] {self.operator(kind)} {value}"]
        self.line(self.choose.pick([*forms, f"np.add.at({name}, {index}, {value})"]))

    def ufunc_out(self):
        kind, axes, view = self.target()
        if not axes:
            self.store()
            return
        name = "logical_xor" if kind == "b" else self.choose.pick(["add", "subtract"])
        name = "divide" if kind == "f" and self.choose.chance(30) else name
        where = ", where={b}" * self.choose.chance(50)
        self.line(self.fill(f"np.{name}({{x}}, {{y}}, out={view}{where})", kind, axes, 1))

    def swap(self):
        first = self.choose.pick(self.arrays() + self.scalars())
        partners = [v for v in self.arrays() + self.scalars() if v[1:] == first[1:] and v != first]
        if not partners:
            self.rebind(first)
            return
        a, b = first.name, self.choose.pick(partners).name
        self.line(f"{a}, {b} = {b}, {a}")

    def compress(self):
        """Names an array whose length depends on data."""
        kind, axes = self.choose.pick("fi"), self.some_axes() or (N,)
        name = self.fresh("z")
        self.line(self.fill(f"{name} = {{x}}[{{B}}]", kind, axes, 1))
        forms = [f"{name}.sum()", f"{name}.size", f"({name}[1:] - {name}[:-1]).sum()"]
        self.bind(kind, (), self.choose.pick([*forms, f"{name}[{name} > 1].sum()"]))

    def condition(self):
        if self.counters and self.choose.chance(35):
            i = self.choose.pick(self.counters).name
            return self.choose.pick([f"{i} % 2", f"{i} > 2", f"{i} == 0", f"{i} != steps"])
        return self.value("b", (), self.choose.between(1, 2))

    def leave(self):
        with self.block(f"if {self.condition()}:"):
            self.line(self.choose.pick(["break", "continue"] * 4 + ["raise KeyError", "return 1"]))

    def branch(self, body=None):
        body = body or (lambda: self.statements(2))
        with self.block(f"if {self.condition()}:"):
            body()
        if self.choose.chance(40):
            with self.block("else:"):
                body()

    def errstate(self):
        with self.block(f"with np.errstate({self.choose.pick(['all', 'divide'])}='ignore'):"):
            self.statements(2)

    def loop(self, axis=None, low=None, high=None, triangular=70):
        """A `for` over an axis, or over time."""
        choose, name = self.choose, self.fresh("i")
        if axis is None:
            count = choose.pick(["steps", "steps", "3", "2", "5"])
            return self.block(f"for {name} in range({count}):", Counter(name, ""), True)
        low = choose.pick([0, 0, 1, 2]) if low is None else low
        high = choose.pick([0, 0, 1]) if high is None else high
        start, stop = str(low), plus(axis.size, -high)
        outer = [c for c in self.counters if c.size == axis.size]
        if outer and choose.chance(triangular):
            if choose.chance(50):
                start, low = f"{outer[-1].name} + 1", outer[-1].low + 1
            else:
                stop, high = outer[-1].name, outer[-1].high + 1
        forms = [f"range({start}, {stop})"] * 6
        forms += [f"range({stop} - 1, {start} - 1, -1)", f"range({start}, {stop}, 2)"]
        header = f"for {name} in {choose.pick(forms)}:"
        return self.block(header, Counter(name, axis.size, low, high), True)

    def for_loop(self):
        long = sum(c.size in ("n", "m") for c in self.counters)
        with self.loop(self.choose.pick([None, K] + [N, N, M] * (long < 2))):
            self.statements(3)

    def while_loop(self, body=None):
        count = self.fresh("w")
        self.line(f"{count} = 0")
        header = f"while {count} < {self.choose.between(2, 5)} and {self.condition()}:"
        with self.block(header, Counter(count, ""), True):
            self.line(f"{count} += 1")
            (body or (lambda: self.statements(2)))()
        self.variables.append(Variable(count, "i"))
