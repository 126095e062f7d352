"""Statements about which memory a name means, and about sizes that are known only at run time."""

from tests.support.programs.scope import Counter, K, M, N, Variable, shape_text


def hand_over(w):
    """Rebinds arrays to each other, so that identity and later writes must be tracked."""
    choose = w.choose
    first = choose.pick(w.arrays())
    alike = [v.name for v in w.arrays() if v[1:] == first[1:]]
    a, b, c = (choose.pick(alike) for _ in range(3))
    forms = [
        f"{a} = {b}",
        f"{a} = {b}.copy()",
        f"{a} = {b}[::-1]",
        f"{a}, {b} = {b}, {a}",
        f"{a}, {b} = {b}, {{x}}",
        f"{a}, {b} = {{x}}, {{x}}",
        f"{a}, {b}, {c} = {b}, {c}, {a}",
        f"{a} = {b} = {{x}}",
        f"{a} = {b} if {w.condition()} else {{x}}",
        f"{a} = {b} + {c}",
    ]
    w.line(w.fill(choose.pick(forms), first.kind, first.axes, 1))


def integer(w, depth=2):
    """A Python int that may be negative, or past the end of any axis."""
    choose = w.choose
    if depth == 0 or choose.chance(35):
        names = [c.name for c in w.counters] * 3
        return choose.pick([*names, "1", "2", "-1", "-3", "n", "m", "steps", "int(p[0])"])
    forms = ["({} + {})", "({} - {})", "({} - {})", "min({}, {})", "max({}, {})", "(2 * {})"]
    forms += ["({} // 2)", "({} % 3)", "({} % n)", "(-{})", "({} * {} // 4)", "abs({})"]
    return choose.pick(forms).format(integer(w, depth - 1), integer(w, depth - 1))


def any_slice(w):
    bounds = [integer(w) if w.choose.chance(75) else "" for _ in range(2)]
    return ":".join([*bounds, w.choose.pick(["", "", "", "-1", "2", "-2", "3"])])


def clamped(w):
    """Uses a slice whose bounds are anything."""
    choose = w.choose
    name, kind, axes = choose.pick([v for v in w.arrays() if v.kind in "fi"])
    keys = [any_slice(w) if k == 0 or choose.chance(30) else ":" for k in range(len(axes))]
    part, other = w.fresh("z"), w.fresh("z")
    w.line(f"{part} = {name}[{', '.join(choose.pick([keys, keys[::-1]]))}]")
    w.line(f"{other} = {name}[{any_slice(w)}].ravel()")
    shorter = f"min({part}.size, {other}.size)"
    forms = [
        f"{part} += 1",
        f"{part}[...] = {part}[::-1]",
        f"{part}[1:] -= {part}[:-1]",
        f"{part}[...] = np.roll({part}, {integer(w, 1)})",
        f"{part}[...] = np.arange({part}.size).reshape({part}.shape)",
        f"{part} += {other}[:{part}.shape[-1]].sum()",
        f"{name}[0] = ({part}.ravel()[:{shorter}] * {other}[:{shorter}]).sum()",
        f"{name}[-1] = np.concatenate(({part}.ravel(), {other}))[1::2].sum()",
        f"{name}[0] = {part}.size + len({other})",
    ]
    w.line(choose.pick(forms))


def wild_loop(w):
    name, step = w.fresh("i"), w.choose.pick(["1", "1", "2", "-1", "-3", "(steps + 1)"])
    header = f"for {name} in range({integer(w, 1)}, min({integer(w)}, 40), {step}):"
    with w.block(header, Counter(name, ""), True):
        variable = w.choose.pick(w.arrays())
        index = w.choose.pick([name, f"{integer(w)} % {variable.axes[0].length}"])
        w.line(f"{variable.name}[{index}] += {w.value(variable.kind, variable.axes[1:], 1, True)}")
        if w.choose.chance(30):
            w.choose.pick([clamped, lambda w: w.leave()])(w)
    if w.choose.chance(15):
        with w.block("else:"):
            w.store()


def shrinking(w):
    """An array that gets shorter in a loop."""
    name, total = w.fresh("v"), w.bind("f", (), "0.0").name
    w.line(f"{name} = {w.value('f', (N,), 1)}")
    with w.loop():
        forms = ["{z}[1:]", "{z}[::2]", "{z}[{z} > -2]", "{z}[1:] - {z}[:-1]", "{z}[:0:-1]"]
        w.line(f"{name} = {w.choose.pick(forms).format(z=name)}")
        w.line(w.choose.pick([f"{total} += {name}.sum()", f"{name} -= 1", f"{name}[:1] = 3"]))


def packed(w):
    """Several steps on the elements that a mask selects."""
    choose = w.choose
    target = choose.pick([v for v in w.arrays() if v.kind == "f"])
    axes = target.axes[: choose.between(1, len(target.axes))]
    mask, part = w.bind("b", axes, w.value("b", axes, 1)).name, w.fresh("z")
    w.line(f"{part} = {w.value('f', target.axes, 1)}[{mask}]")
    forms = [
        "1 / {z}",
        "np.sqrt({z})",
        "{z} * {z} - {t}",
        "np.where({z} > 1, {z}, {t})",
        "{z} % {t}",
    ]
    forms += ["np.rint(np.log(np.float64({z})) * 8)", "x[np.int64({z}) % n]", "{z} - {z}.sum()"]
    for _ in range(choose.between(1, 2)):
        w.line(f"{part} = {choose.pick(forms).format(z=part, t=f'{target.name}[{mask}]')}")
        if choose.chance(20):
            w.store(choose.pick([target, w.variables[-1]]), depth=1)
    if choose.chance(70):
        w.line(f"{target.name}[{mask}] {w.operator('f')} {part}")
    if choose.chance(50):
        w.bind("f", (), choose.pick([f"{part}.sum()", f"{part}.max()", f"{part}.mean()"]))


def collected(w):
    """A list that grows in a loop."""
    items, axes = w.fresh("z"), w.choose.pick([(), (), (M,)])
    w.line(f"{items} = []")
    with w.loop(w.choose.pick([N, K]), 0, 0) as counter:
        w.line(f"{items}.append({w.value('f', axes, 1)})")
        if w.choose.chance(30):
            w.store(depth=1)
    w.bind("f", ({"n": N, "k": K}[counter.size], *axes), f"np.array({items})")


def iterated(w):
    """A loop over the rows or elements themselves."""
    first = w.choose.pick(w.arrays())
    second = w.choose.pick([v for v in w.arrays() if v.axes[0] == first.axes[0]])
    i, a, b = w.fresh("i"), w.fresh("t"), w.fresh("t")
    source = f"enumerate(zip({first.name}, {second.name}{w.choose.pick(['', '[::-1]', '[1:]'])}))"
    whole = not first.axes[0].slices
    counter = Counter(i, first.axes[0].size * whole, 0, first.axes[0].cut)
    with w.block(f"for {i}, ({a}, {b}) in {source}:", counter, True):
        w.variables += (
            Variable(a, first.kind, first.axes[1:]),
            Variable(b, second.kind, second.axes[1:]),
        )
        w.statements(2)


def assembled(w):
    """An array that is put together from pieces, and then read."""
    axes = w.choose.pick([(N,), (N, M), (K, N)])
    start = w.choose.pick([f"np.zeros({shape_text(axes)})", f"{w.leaf('f', axes)}.copy()"])
    variable = w.bind("f", axes, start)
    for _ in range(w.choose.between(1, 3)):
        w.store(variable, depth=w.choose.below(2))
    axes = w.some_axes(variable)
    w.line(f"{w.fresh('r')} = {w.view(variable, axes) or variable.name} * 2")
    w.variables.remove(variable)
    w.line(f"{variable.name} = None")


def reshaped(w):
    """Writes through a view that is more than a slice."""
    name = w.choose.pick([v for v in w.arrays() if v.kind in "fi"]).name
    flat = f"{name}.reshape(-1)"
    forms = [
        f"{flat}[{any_slice(w)}] += 1",
        f"{flat}[1:] += {flat}[:-1]",
        f"{flat}[:{name}.size // 2 * 2].reshape(-1, 2)[:, 0] = {flat}[1::2]",
        f"{flat}[:{name}.size // 3 * 3].reshape(3, -1)[1] -= {flat}[2::3]",
        f"{name}.T[...] = {flat}.reshape({name}.T.shape)",
        f"{name}[...] = {name}.T.ravel().reshape({name}.shape)",
        f"{name}[2:] = np.lib.stride_tricks.sliding_window_view({name}, 3, 0).sum(axis=-1)",
        f"np.cumsum({name}[::-1], 0, out={name})",
    ]
    w.line(w.choose.pick(forms))


IDIOMS = (
    hand_over,
    clamped,
    wild_loop,
    shrinking,
    packed,
    collected,
    iterated,
    assembled,
    reshaped,
)
