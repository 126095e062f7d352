"""Whole programs. Each family leans towards the shapes of code that some optimisation looks for."""

import contextlib
import re

from tests.support.programs import idioms
from tests.support.programs.arguments import ARRAYS, with_arguments
from tests.support.programs.case import Case
from tests.support.programs.eliminations import eliminations
from tests.support.programs.irregular import irregular
from tests.support.programs.scalars import scalars
from tests.support.programs.scope import Axis, Counter, K, M, N, Variable, plus
from tests.support.programs.statements import Writer
from tests.support.programs.stepping import stepping
from tests.support.programs.tables import tables
from tests.support.tuning import TUNINGS

_KNOWN_CONDITION = r"np\.(True|False)_|\((\w+) [<>=!]+ \2\)"


def _take(w, names):
    variables = [Variable(name, *ARRAYS[name]) for name in names]
    w.variables += variables
    return variables


def _take_some(w, always, sometimes):
    return _take(w, always + "".join(name for name in sometimes if w.choose.chance(35)))


def free(w):
    _take_some(w, "ax", "bywgehcuq")
    w.statements(4)


def vectors(w):
    _take_some(w, "xy", "uz")
    w.kinds += "c" * bool(w.readable("c"))
    w.statements(4)


def formulas(w):
    """Straight elementwise code, every result of which is returned."""
    _take(w, w.choose.pick(["xyu", "abcq", "xuz", "awc"]))
    w.rare, w.structure, w.wild = 50, 0, 0
    axes = w.arrays()[0].axes
    for _ in range(w.choose.between(1, 3)):
        w.assign(axes, w.choose.pick("ffib" + "c" * bool(w.readable("c"))))


def chains(w):
    """Arrays that feed each other row by row, for fusion and contraction."""
    _take_some(w, "ab", "xwhc")
    w.wild, w.structure = 4, 35
    for _ in range(w.choose.between(2, 4)):
        axes = w.choose.pick([(N, M), (N, M), (Axis("n", 2), M), (N,), (M,)])
        w.choose.pick([lambda axes=axes: w.assign(axes, "f"), w.store])()


def stencil(w):
    """A time loop over neighbourhoods, for skewing and for swapped buffers."""
    choose = w.choose
    grids = _take(w, choose.pick(["ab", "xy"]))
    axes, wraps = grids[0].axes, choose.chance(35)
    w.rare, w.structure, w.wild, w.transposes = 4, 0, 0, False
    if choose.chance(30):
        grids.append(w.bind("f", axes, f"{grids[0].name}.copy()"))

    def neighbour(inner):
        grid = choose.pick(grids)
        if not wraps:
            return w.view(grid, inner)
        return f"np.roll({grid.name}, {choose.pick([1, -1, 2, 0])}, {choose.pick([0, 0, -1])})"

    def stage():
        inner = axes if wraps else tuple(a._replace(cut=choose.pick([2, 2, 1, 0, 4])) for a in axes)
        grid, terms = choose.pick(grids), [neighbour(inner) for _ in range(choose.between(2, 3))]
        value = f"({choose.pick([' + ', ' - ']).join(terms)}) * 0.5"
        if inner == axes and choose.chance(50):
            w.line(f"{grid.name} = {value}")
        else:
            w.line(f"{w.view(grid, inner)}[...] {choose.pick(['=', '=', '+='])} {value}")

    def renewed():
        grid = choose.pick(grids)
        new = w.bind("f", axes, choose.pick([f"{grid.name}.copy()", f"np.zeros_like({grid.name})"]))
        inner = tuple(axis._replace(cut=choose.pick([2, 1])) for axis in axes)
        w.line(
            f"{w.view(new, inner)} = {w.view(grid, inner)} - {w.view(choose.pick(grids), inner)}"
        )
        w.line(f"{grid.name}{choose.pick(['', '[...]'])} = {new.name}")

    def border():
        w.store(choose.pick(grids), choose.pick([axes[1:], axes[:-1]]), choose.below(2))

    def by_element():
        with w.loop(N, 1, 1), w.hiding(grid := choose.pick(grids)):
            w.store(grid, axes[1:])

    with w.block("for t in range(steps):", Counter("t", ""), True):
        stage()
        for _ in range(choose.between(0, 3)):
            steps = {stage: 10, border: 3, by_element: 2, lambda: w.branch(stage): 1}
            choose.weighted({**steps, renewed: 2, w.swap: 1, w.assign: 1})()
        if choose.chance(25):
            w.swap()


def sweeps(w):
    """Recurrences over whole rows or columns, for interchange and strips."""
    choose = w.choose
    grids = _take(w, "ab")
    _take_some(w, "", "xw")
    along, across = choose.pick([(N, M), (M, N)])
    w.structure, w.wild = 4, 3
    state = w.bind("f", (across,), f"{w.leaf('f', (across,))} * 1")
    with w.loop(along, choose.between(1, 2)):
        for _ in range(choose.between(1, 3)):
            steps = {
                lambda: w.store(choose.pick(grids), (across,)): 4,
                lambda: w.rebind(state): 3,
                lambda: w.assign(choose.pick([(across,), ()]), "f"): 2,
                lambda: w.branch(lambda: w.rebind(state)): 1,
            }
            choose.weighted(steps)()


def recurrences(w):
    """Loops over single elements that read what earlier trips wrote, for register promotion."""
    arrays = _take_some(w, w.choose.pick(["x", "xy", "ab", "gx", "ux", "c"]), "")
    w.structure, w.wild = 3, 5
    w.assign(())

    def step():
        steps = {lambda: w.store(axes=()): 6, lambda: w.rebind(w.choose.pick(w.scalars())): 2}
        w.choose.weighted({**steps, lambda: w.assign(()): 1, lambda: w.branch(step_once): 2})()

    def step_once():
        w.store(axes=(), depth=1)

    def nest(axes):
        with w.loop(axes[0], w.choose.between(0, 3)):
            for position in range(w.choose.between(1, 3)):
                if axes[1:] and position == 0:
                    nest(axes[1:])
                else:
                    step()

    nest(arrays[0].axes[:: w.choose.pick([1, 1, -1])])


def kernels(w):
    """Independent trips, each with loops and branches of its own, for lanes under masks."""
    choose = w.choose
    _take_some(w, "ax", "wgceu")
    w.structure, w.wild = 8, 6
    out = w.bind(
        "f",
        axes := choose.pick([(N,), (N,), (N, M)]),
        f"np.zeros({'n' if axes == (N,) else '(n, m)'})",
    )
    total = w.bind("i", (), "0")

    def step(state, depth):
        def inner():
            for _ in range(choose.between(1, 2)):
                step(state, depth + 1)

        def counted():
            with w.loop(choose.pick([K, None] + [M, N] * (len(w.counters) < 2))):
                inner()

        steps = {
            lambda: w.rebind(choose.pick(state)): 5,
            w.leave: depth > 0 and w.nesting > len(axes) + 0,
        }
        if depth < 2:
            steps |= {counted: 3, lambda: w.while_loop(inner): 2, lambda: w.branch(inner): 3}
        choose.weighted(steps)()

    def nest(axes):
        with w.loop(axes[0], 0, 0), w.hiding(out, total):
            if axes[1:]:
                nest(axes[1:])
                return
            state = [w.assign((), "f"), w.assign(*choose.pick([((), "i"), ((), "f"), ((K,), "f")]))]
            for _ in range(choose.between(1, 2)):
                step(state, 0)
            terms = " + ".join(f"{v.name}[0]" if v.axes else v.name for v in state)
            w.line(f"{out.name}[{', '.join(c.name for c in w.counters)}] = {terms}")
            if choose.chance(25):
                w.line(f"{total.name} += {w.value('b')}")

    nest(out.axes)


def algebra(w):
    """Loops of products over triangles, as in factorisations."""
    _take_some(w, "gx", "ayw")
    w.structure, w.rare, w.wild = 55, 4, 2
    with w.loop(N):
        if w.choose.chance(40):
            with w.loop(w.choose.pick([N, M])):
                w.store(axes=())
        for _ in range(w.choose.between(1, 2)):
            w.store()


def products(w):
    """Sums of products that share operands, for register tiles."""
    _take_some(w, "ag", "xwbehc")
    w.structure, w.rare, w.wild = 15, 4, 4
    for _ in range(w.choose.between(1, 2)):
        axes = tuple(map(w.part, w.choose.pick([(N,), (M,), (N, M), (N, K), (K, M), ()])))
        kind = "i" if w.readable("i")[1:] and w.choose.chance(40) else "f"
        w.bind(kind, axes, w.choose.pick([w.product, w.product, w.reduction])(kind, axes, 2))
    if w.choose.chance(40):
        w.store()


def networks(w):
    """Matrix products that feed each other through elementwise steps, for blocks of rows."""
    choose = w.choose
    _take_some(w, "ae", "bgxwh")
    w.structure, w.rare, w.wild = 10, 4, 3
    if choose.chance(70):
        w.bind("f", (M, K), "a[:k].T.copy()" if choose.chance(50) else "a.T @ e")
    last = w.bind("f", (N, M), w.value("f", (N, M), 1))
    for _ in range(choose.between(1, 3)):
        (rows, terms), other = last.axes, choose.pick([M, K, N])
        forms = {
            (rows, other): f"{last.name} @ {w.leaf('f', (terms, other))}",
            (other, terms): f"{w.leaf('f', (other, rows))} @ {last.name}",
        }
        if choose.chance(20):
            forms = {(terms, terms): f"{last.name}.T @ {last.name}"}
        axes = choose.pick(list(forms))
        step = choose.pick(["{}", "np.clip({}, -2, 3)", "({}) % 5", "np.sign({} - {{y}})"])
        last = w.bind("f", axes, w.fill(step.format(forms[axes]), "f", axes, 1))
        if choose.chance(25):
            choose.pick([w.store, lambda last=last: w.store(last), w.assign])()


def relaxation(w):
    """A recurrence in two dimensions, for wavefronts."""
    choose = w.choose
    name = choose.pick("aag")
    grid, *_ = _take_some(w, name, "bx")
    w.structure, w.rare, w.wild = 0, 8, 3
    largest = w.bind("f", (), "0.0").name
    with contextlib.ExitStack() as stack:
        if choose.chance(25):
            stack.enter_context(w.loop())
        for axis in grid.axes[:: choose.pick([1, 1, -1])]:
            margins = choose.between(1, 2), choose.between(0, 2)
            stack.enter_context(w.loop(axis, *margins, triangular=20))
        i, j = (counter.name for counter in w.counters[-2:])

        def element():
            row, column = (plus(k, choose.pick([0, 0, -1, -1, 1])) for k in (i, j))
            return choose.pick([f"{name}[{row}, {column}]"] * (name == "g") + [w.view(grid, ())])

        for _ in range(choose.between(1, 2)):
            w.line(f"{element()} = ({element()} - {element()}) * 0.5 + {w.value('f', (), 1)}")
        if choose.chance(30):
            w.line(f"{largest} = max({largest}, abs({element()}))")


def tallies(w):
    """Counts and extrema that branches update, for merged variables and scanned masks."""
    choose = w.choose
    first, *_ = _take_some(w, choose.pick(["xu", "acq", "xy"]), "")
    w.structure, w.rare, w.wild = 2, 10, 4
    state = [w.bind(kind, (), {"i": "0", "f": "0.0"}[kind]) for kind in choose.pick(["ii", "if"])]

    def update():
        a, b = choose.pick(state), choose.pick(state)
        if a.kind == b.kind and choose.chance(20):
            w.line(f"{a.name} = {b.name} + 1")
        elif choose.chance(20):
            w.line(f"{first.name}[{state[0].name} % n] = {w.value('f', (), 1)}")
        else:
            w.rebind(a)

    def steps(axes):
        with w.loop(axes[0]) if axes else contextlib.nullcontext():
            for position in range(choose.pick([1, 1, 2, 3])):
                if axes[1:] and position == 0:
                    steps(axes[1:])
                else:
                    choose.weighted({lambda: w.branch(update): 5, update: 2, w.leave: 1})()

    steps(first.axes)


def escapes(w):
    """Iterations in which a mask says which elements go on."""
    _, _, axes = _take(w, w.choose.pick(["xy", "ab"]))[0]
    w.structure, w.rare, w.wild = 0, 8, 0
    z = w.bind("f", axes, f"{w.leaf('f', axes)} * 1").name
    count = w.bind("i", axes, f"np.zeros({z}.shape, int)").name
    alive = w.bind("b", axes, f"{z} < 4").name
    forms = [
        f"{z}[{alive}] = {z}[{alive}] * 2 + {{x}}[{alive}]",
        f"{z} = np.where({alive}, {z} + {{y}}, {z})",
        f"{alive} = abs({z}) < 6",
        f"{alive} &= {z} != {{y}}",
        f"{count}[{alive}] += 1",
        f"{count}[{alive}] = t",
        f"{count} += {alive}",
    ]
    with w.block("for t in range(steps):", Counter("t", ""), True):
        for _ in range(w.choose.between(2, 4)):
            w.line(w.fill(w.choose.pick(forms), "f", axes, 0))


def sums(w):
    """Long reductions, for chunks and pairwise summation."""
    arrays = _take(w, w.choose.pick(["xy", "xu", "ab", "acq", "hw", "ex", "xz"]))
    w.rare, w.structure, w.wild = 4, 4, 4
    for _ in range(w.choose.between(1, 3)):
        _, kind, axes = w.choose.pick(arrays)
        summed = tuple(k for k in range(len(axes)) if w.choose.chance(60)) or (0,)
        name = "sum" if kind == "c" else w.choose.pick(["sum"] * 4 + ["max", "min", "mean"])
        operand = w.value(kind, axes, w.choose.below(3))
        w.line(f"{w.fresh('r')} = {operand}.{name}(axis={summed})")


def rebinding(w):
    """Arrays that are handed from trip to trip."""
    choose = w.choose
    _, kind, axes = _take(w, choose.pick(["xy", "xy", "ab", "e"]))[0]
    w.structure, w.rare = 8, 5
    for _ in range(choose.below(3)):
        w.assign(axes, kind)

    def steps(depth):
        def nested():
            with w.loop():
                steps(depth + 1)

        for _ in range(choose.between(1, 3 - depth)):
            weights = {lambda: idioms.hand_over(w): 8, w.rebind: 3, w.store: 3, w.leave: 1}
            weights |= {lambda: w.branch(lambda: steps(2)): 2 * (depth < 2), nested: depth < 1}
            choose.weighted({**weights, lambda: w.assign(axes, kind): 2})()

    with w.loop():
        steps(0)
    if choose.chance(50):
        w.store(depth=1)


def idiomatic(w):
    _take_some(w, "x", "abyu")
    w.structure = 10
    with contextlib.ExitStack() as stack:
        if w.choose.chance(35):
            stack.enter_context(w.loop(w.choose.pick([None, N])))
        for _ in range(w.choose.between(1, 2)):
            w.choose.pick([*idioms.IDIOMS, idioms.clamped, idioms.packed])(w)
            if w.choose.chance(25):
                w.statement()


FAMILIES = {
    free: 5,
    vectors: 2,
    formulas: 3,
    chains: 2,
    stencil: 4,
    stepping: 4,
    sweeps: 2,
    recurrences: 3,
    kernels: 3,
    algebra: 2,
    eliminations: 3,
    tables: 4,
    products: 2,
    networks: 2,
    relaxation: 3,
    tallies: 3,
    escapes: 2,
    sums: 2,
    scalars: 5,
    rebinding: 4,
    idiomatic: 7,
    irregular: 7,
}


def generate(choose, extras=(), family=None):
    """A case. See `Writer` for `extras`, which can add statements that do not compile."""
    w, family = Writer(choose, extras), family or choose.weighted(FAMILIES)
    w.variables += [Variable("steps", "i"), Variable("f", "f")]
    family(w)
    if extras and w.arrays():
        w.statements(2)
    locals_ = re.findall(r"^    ([a-z]\d+) = ", "\n".join(w.lines), re.MULTILINE)
    results = [name for name in dict.fromkeys(locals_) if family is formulas or choose.chance(70)]
    targets = re.findall(r"^ +([\w, ]+) [-+*]?= ", "\n".join(w.lines), re.MULTILINE)
    rebound = [name for name in re.findall(r"\b[a-z]\b", " ".join(targets)) if choose.chance(70)]
    w.line(f"return ({''.join(f'{name}, ' for name in [*results, *dict.fromkeys(rebound)])})")
    source, calls = with_arguments(choose, w.lines, family.__name__)
    isa = choose.weighted({"AVX2": 3, "SSE4_2": 2, "AVX512": 1})
    return Case(
        source,
        calls,
        family.__name__,
        isa,
        choose.pick([1, 2, 3, 4, 7]),
        tuple(name for name, (percent, _) in TUNINGS.items() if choose.chance(percent)),
        # A condition that is known when compiling leaves one side of `np.where` unused.
        all_used=family is formulas and not re.search(_KNOWN_CONDITION, source),
        # Level 0 compiles sooner, unless it has to split very wide vectors.
        llvm_level=3 if isa == "AVX512" else choose.pick([3, 0, 0]),
    )
