"""Whole programs. Each family leans towards the shapes of code that some optimisation looks for."""

import contextlib
import re

from tests.support.programs import idioms
from tests.support.programs.case import Case
from tests.support.programs.scope import Axis, Counter, K, M, N, Variable
from tests.support.programs.statements import Writer
from tests.support.tuning import ISAS, TUNINGS

_ARRAYS = {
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
}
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


def _take(w, names):
    variables = [Variable(name, *_ARRAYS[name]) for name in names]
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

    def border():
        w.store(choose.pick(grids), choose.pick([axes[1:], axes[:-1]]), choose.below(2))

    def by_element():
        with w.loop(N, 1, 1), w.hiding(grid := choose.pick(grids)):
            w.store(grid, axes[1:])

    with w.block("for t in range(steps):", Counter("t", ""), True):
        stage()
        for _ in range(choose.between(0, 3)):
            steps = {stage: 10, border: 3, by_element: 2, lambda: w.branch(stage): 1}
            choose.weighted({**steps, w.swap: 1, w.assign: 1})()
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
    sweeps: 2,
    recurrences: 3,
    kernels: 3,
    algebra: 2,
    products: 2,
    sums: 2,
    rebinding: 4,
    idiomatic: 7,
}


def generate(choose, extras=(), family=None):
    """A case. See `Writer` for `extras`, which can add statements that do not compile."""
    w, family = Writer(choose, extras), family or choose.weighted(FAMILIES)
    w.variables += [Variable("steps", "i"), Variable("f", "f")]
    family(w)
    if extras:
        w.statements(2)
    locals_ = re.findall(r"^    ([a-z]\d+) = ", "\n".join(w.lines), re.MULTILINE)
    results = [name for name in dict.fromkeys(locals_) if family is formulas or choose.chance(70)]
    targets = re.findall(r"^ +([\w, ]+) [-+*]?= ", "\n".join(w.lines), re.MULTILINE)
    rebound = [name for name in re.findall(r"\b[a-z]\b", " ".join(targets)) if choose.chance(70)]
    w.line(f"return ({''.join(f'{name}, ' for name in [*results, *dict.fromkeys(rebound)])})")
    source, calls = with_arguments(w, family)
    return Case(
        source,
        calls,
        family.__name__,
        choose.pick(ISAS),
        choose.pick([1, 2, 3, 4, 7]),
        tuple(name for name, (percent, _) in TUNINGS.items() if choose.chance(percent)),
        all_used=family is formulas,
        llvm_level=choose.pick([3, 0]),  # Level 0 finds as many faults of ours, and sooner.
    )


def with_arguments(w, family):
    """The function's source, with the parameters that it uses, and the text of its calls."""
    choose, body = w.choose, "\n".join(w.lines)
    words = set(re.findall(r"\b[a-z]+\b", body))
    arrays = {name: spec for name, spec in {**_ARRAYS, "p": ("i", (N,))}.items() if name in words}
    found = {a.size: f"{name}.shape[{k}]" for name, s in arrays.items() for k, a in enumerate(s[1])}
    header = [f"    {size} = {found[size]}\n" for size in "nmk" if size in words & found.keys()]
    scalars = [name for name in (*"nmkf", "steps") if name in words and name not in found]
    source = f"def case({', '.join([*arrays, *scalars])}):\n{''.join(header)}{body}\n"

    mixed = choose.chance(60 if family is formulas else 15)
    usual = {kind: choose.pick(dtypes[:2]) for kind, dtypes in _DTYPES.items()}
    dtypes = {n: choose.pick(_DTYPES[k]) if mixed else usual[k] for n, (k, _) in arrays.items()}
    layout = choose.pick(["C"] * 6 + ["F", "", ""])
    odd = ["C", "F", "strided", "reversed", "padded"]
    layouts = {name: layout or choose.pick(odd) for name in arrays}
    styles = {"small": 8, "special": 8 if family is formulas else 1, "rough": 6 * (family is sums)}
    aliases = {b: a for a, b in ("ab", "xy") if a in arrays and b in arrays and choose.chance(10)}
    is_flat = all(not axes[1:] for _, axes in arrays.values()) and "for " not in body
    is_long = (family is sums and "g" not in arrays and " @ " not in body) or is_flat

    def call(sizes):
        style, texts = choose.weighted(styles), []
        for name, (_, axes) in arrays.items():
            shape = tuple(sizes[axis.size] for axis in axes)
            dtype, values = ("i8", sizes["n"]) if name == "p" else (dtypes[name], style)
            text = f"data({choose.below(100)}, {shape}, {dtype!r}, {values!r}, {layouts[name]!r})"
            if name in aliases:
                text = aliases[name] + choose.pick(["", "[::-1]", "[:]"])
            texts.append(f"({name} := {text})" if name in aliases.values() else text)
        given = {**sizes, "f": choose.pick([0.5, 2.0, -1.0, 0.0])}
        given["steps"] = choose.pick([3, 4, 5, 7, 2, 1, 0] + [11, 40] * (family is stencil))
        return f"({''.join(f'{text}, ' for text in [*texts, *(given[name] for name in scalars)])})"

    def some_sizes(may_be_tiny):
        sizes = {name: choose.pick(values) for name, values in _SIZES.items()}
        if (is_long and family in (sums, formulas) or family is stencil) and choose.chance(50):
            sizes["n"] *= choose.pick([3, 8, 31] if is_flat or family is sums else [2, 3])
        if may_be_tiny and choose.chance(15):
            sizes[choose.pick("nm")] = choose.pick([2, 1, 0])
        return sizes

    # The first sizes are compiled in; once they vary, they become arguments.
    sizes = some_sizes(choose.chance(30))
    later = [some_sizes(k > 0) for k in range(3)] if choose.chance(40) else [sizes]
    return source, tuple(map(call, [sizes, *later]))
