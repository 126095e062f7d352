"""Loops over groups, bits, sparse rows, tables and arrays that shrink."""

from tests.support.programs.arguments import ARRAYS
from tests.support.programs.scope import Counter, Variable


def _take(w, names):
    w.variables += [Variable(name, *ARRAYS[name]) for name in names]


def _loop(w, header, name="t"):
    return w.block(header, Counter(name, ""), True)


def _new(w, text):
    name = w.fresh("v")
    w.line(f"{name} = {text}")
    return name


def groups(w):
    """Reductions over the elements of one label or interval on each trip."""
    choose = w.choose
    data, key, label = choose.pick([("x", "y", "u"), ("a", "b", "c"), ("a", "x", "u")])
    _take(w, data + key + label)
    count = choose.pick(["3", "5", "steps"])
    edges = _new(
        w, choose.pick(["np.arange(-3.0, 6)", "np.arange(-4.0, 5) ** 3 / 8", "-np.arange(9)"])
    )
    out = _new(w, "np.zeros(8)")
    above, below = choose.pick([(">=", "<"), (">", "<="), (">=", "<"), (">=", "<="), (">", "<")])
    masks = [
        f"{label} == t",
        f"{label} == 2 * t - 3",
        f"{key} == {edges}[t]",
        f"({key} {above} {edges}[t]) & ({key} {below} {edges}[t + 1])",
        f"({key} {above} {edges}[t]) & ({key} {below} {edges}[t + 1]) & ({label} != 1)",
        f"({key} {above} t * f - 2) & ({key} {below} t * f - {choose.pick([1, 1.75, 0])})",
        f"({label} {above} t - 2) & ({label} {below} t - 1)",
    ]
    with _loop(w, f"for t in range({count}):"):
        w.line(f"mask = {choose.pick(masks)}")
        part = f"{data}[mask]"
        terms = [
            f"{part}.sum()",
            "mask.sum()",
            "np.count_nonzero(mask)",
            f"{part}.max(initial=-9)",
            f"({part} * {part} + t).sum()",
            f"(({part} - {part}.sum()) ** 2).sum()",
            f"{part}.sum(axis=0).max()",
            f"np.where(mask, {key}, 0).sum()",
            f"np.sqrt(np.float64({part}) ** 2).sum()",
            f"{key}[mask & mask[::-1]].sum()",
            f"({part} > 1).any()",
        ]
        for _ in range(choose.between(1, 2)):
            w.line(f"{out}[t] += {choose.pick(terms)}")
        if choose.chance(40):
            with w.block(f"if {choose.pick(['mask.any()', 'mask.sum() > 1', 't < 2'])}:"):
                w.line(f"{out}[t] -= {choose.pick([f'{part}.min(initial=9)', *terms])}")
        if choose.chance(10):
            w.line(f"{choose.pick([data, key])}[0] += 1")


def bits(w):
    """Shifts and exclusive-ors in short loops, over a message or over whole arrays."""
    choose = w.choose
    _take(w, "up")
    if choose.chance(50):
        total, poly = _new(w, choose.pick(["0", "0xFFFF", "steps", "-1"])), choose.below(2**16)
        forms = [
            "{v} = ({v} >> 1) ^ {p} if {v} & 1 else {v} >> 1",
            "{v} = (({v} << 1) ^ {p} * ({v} >> 15 & 1)) & 0xFFFF",
            "{v} = {v} // 2 ^ ({p} & -({v} % 2))",
            "{v} = ({v} << 1 ^ ({p} if ({v} & 0xFF) >= 0x80 else 0)) & 0xFF",
            "{v} = ({v} >> 1) ^ ({p} if ({v} ^ byte >> bit) & 1 else 0)",
            "{v} = ~{v} >> 1 ^ byte",
            "{v} = ({v} & 0xFFF) * 2 + (byte >> bit & 1)",
            "{v} = ({v} + byte) & 0xFFFF",
        ]
        with _loop(w, f"for t in {choose.pick(['u', 'u[::-2]', 'p'])}:"):
            w.line(f"byte = {choose.pick(['int(t) & 255', 'int(t)', 'int(t) % 16'])}")
            w.line(choose.pick([f"{total} ^= byte", f"{total} ^= (byte & 255) << 8", "pass"]))
            with _loop(w, f"for bit in range({choose.pick([8, 8, 5, 16])}):", "bit"):
                w.line(choose.pick(forms).format(v=total, p=poly))
            if choose.chance(20):
                w.line(f"p[0] = {total} & 1")
        return
    source, out = _new(w, "u * 37 + 5"), _new(w, choose.pick(["np.zeros_like(u)", "u.copy()"]))
    forms = [
        "{o} |= ({s} >> bit & 1) << 2 * bit",
        "{o} = {o} << 1 | {s} >> bit & 1",
        "{o} ^= {s} >> bit",
        "{o} ^= ({s} >> 3 * bit & 1) << bit",
        "{s} >>= 1",
        "{o} = np.where({o} & 1, {o} >> 1 ^ 77, {o} >> 1)",
        "{o} += {s} >> bit & 1",
        "{o}[::-1] ^= {o} << 1",
    ]
    with _loop(w, f"for bit in range({choose.pick([7, 8, 16, 32])}):", "bit"):
        for _ in range(choose.between(1, 2)):
            w.line(choose.pick(forms).format(o=out, s=source))


def sparse(w):
    """Rows whose ends are read from an array."""
    choose = w.choose
    _take(w, "xyp")
    starts = _new(w, choose.pick(["np.sort(p % n)", "np.sort(p % n)[::4].copy()", "p.copy()"]))
    columns = _new(w, choose.pick(["(p % n).astype(np.int32)", "(p % n).astype('u2')", "p + 0"]))
    out, lo, hi = _new(w, "np.zeros(n)"), f"{starts}[t]", f"{starts}[t + 1]"
    target = choose.pick([out, out, "y"])
    with _loop(w, f"for t in range(len({starts}) - 1):"):
        if choose.chance(35):
            with _loop(w, f"for j in range({lo}, {hi}):", "j"):
                forms = [
                    f"{target}[t] += x[j] * x[{columns}[j]]",
                    f"{target}[{columns}[j]] -= x[j]",
                ]
                w.line(choose.pick(forms))
        else:
            row = f"{lo}:{hi}"
            forms = [
                f"x[{row}] @ x[{columns}[{row}]]",
                f"x[{columns}[{row}]].sum()",
                f"x[{row}].sum()",
            ]
            w.line(f"{target}[t] = {choose.pick(forms)}")
        if choose.chance(10):
            w.line(f"{choose.pick([starts, columns])}[-1] += 1")


def dwindling(w):
    """Vectors that drop their finished elements on each trip."""
    choose = w.choose
    _take(w, "xyp")
    out, trips = _new(w, "np.zeros(n)"), _new(w, "np.zeros(n, int)")
    w.line(f"v, rate = {choose.pick(['x * 1', 'x * 1', 'x', 'x + 1j * y'])}, y")
    w.line(f"at = {choose.pick(['np.arange(n)', 'np.arange(n)', 'np.argsort(p)', 'p'])}")
    target = choose.pick([out, out, "y"])
    steps = ["v = v * 2 + rate", "v = v - y[at] + it", "v = (v + 1) / rate", "v += 1", "v = v * v"]
    writes = [
        f"{target}[at[done]] = v[done].real",
        f"{trips}[at[done]] = it",
        f"{trips}[at] += 1",
        f"{target}[at[~done]] -= rate[~done]",
        f"np.add.at({trips}, at[v.real > 1], 2)",
        f"if done.any(): {trips}[at[done]] = it + 1",
        f"{out}[at] = {out}[at[::-1]] + 1",
        f"{out}[0] += len(v)",
        f"{trips}[at] = len(v)",
        f"{trips}[at[done]] = (at + 1)[: done.sum()]",
    ]
    is_while = choose.chance(25)
    w.line("it = 0")
    with _loop(w, "while at.size and it < steps:" if is_while else "for it in range(steps):", "it"):
        if choose.chance(25):
            w.line("if not len(v): break")
        w.line(choose.pick(steps))
        w.line(f"done = {choose.pick(['abs(v) > 6', 'abs(v) < 2', 'v.real > it', 'abs(v) >= f'])}")
        for _ in range(choose.between(1, 2)):
            w.line(choose.pick(writes[: choose.pick([3, 6, 10])]))
        w.line("v, rate, at = v[~done], rate[~done], at[~done]")
        if choose.chance(25):
            w.line(choose.pick(steps))
        w.line(choose.pick(["pass", "if done.all(): break", "if v.size == 0: break"]))
        w.line("it += 1" if is_while else "pass")
    if choose.chance(40):
        w.line(f"{out}[at] = v.real")


def idling(w):
    """Masked steps that go on while any element is alive."""
    choose = w.choose
    _take(w, (names := choose.pick(["xy", "ab"])))
    first, other = names
    z = _new(w, choose.pick([f"{first} * 1"] * 3 + [first, f"{first} + 1j * {other}"]))
    count, alive = _new(w, f"np.zeros({z}.shape, 'i4')"), _new(w, f"{z}.real < 3")
    forms = [
        f"{z}[{alive}] = {z}[{alive}] * 2 + {other}[{alive}]",
        f"{z} = np.where({alive}, {z} + {other} + it, {z})",
        f"{count}[{alive}] = it",
        f"{count} += {alive}",
        f"{other}[{alive}] -= 1",
        f"{z} += 1",
        f"{z}[{alive}] += {z}[::-1][{alive}]",
        f"{count}[~{alive}] += 1",
        f"{alive} |= {other} > it",
    ]
    tests = [
        f"{alive} = abs({z}) < 6",
        f"{alive} &= abs({z}) < 6",
        f"{alive}[{z}.real > it] = False",
        f"{alive}[{alive}] = abs({z}[{alive}]) < 6",
        f"{alive} = {z}.real < it",
    ]
    lines = [choose.pick(forms[: choose.pick([5, 5, 9])]) for _ in range(choose.between(1, 3))]
    lines.insert(choose.below(len(lines) + 1), choose.pick(tests))
    heads = [f"while it < steps and {alive}.any():", f"while {alive}.any() and it < steps:"]
    if head := choose.pick([*heads, "", "", ""]):
        lines.append("it += 1")
    else:
        leave = choose.pick([f"not {alive}.any()", f"(~{alive}).all()", f"{alive}.all()"])
        lines.insert(choose.below(len(lines) + 1), f"if {leave}: break")
    w.line("it = 0")
    with _loop(w, head or "for it in range(steps):", "it"):
        for line in lines:
            w.line(line)


def binning(w):
    """Scalar loops that round floats to indices, or guard their indices with branches."""
    choose = w.choose
    _take(w, "xyu")
    out = _new(w, choose.pick(["np.zeros(n)", "np.zeros(n, int)", "y"]))
    places = ["int(x[t] * f)", "int(y[t] / 2 + 2)", "min(int(x[t] * 3), n - 1)", "int(u[t]) + 1"]
    places += ["t - 1", "t + steps", "2 * t", "max(int(1 / float(x[t])), 0) * 2"]
    guards = ["0 <= at < n", "at < n", "at >= 0 and at < n - 1", "-n <= at <= n", "at > 0", "True"]
    exits = ["at < 0 or at >= n", "at >= n", "not at < n - 1 or at < 1"]
    updates = [f"{out}[at] += 1", f"{out}[at + 1] -= u[t]", f"{out}[t] += u[at] + u[at - 1]"]
    with _loop(w, "for t in range(n):"):
        w.line(f"at = {choose.pick(places)}")
        if choose.chance(35):
            w.line(f"if {choose.pick(exits)}: continue")
        with w.block(f"if {choose.pick(guards)}:"):
            w.line(choose.pick(updates))
        if choose.chance(20):
            w.line(f"else: {out}[-at] += 2")


def pivoting(w):
    """Steps that update a whole array from one of its rows, columns or elements."""
    choose = w.choose
    _take(w, "gxa")
    forms = [
        "g[:] = np.minimum(g, g[:, t, None] + g[t])",
        "g[:] = np.maximum(g, np.minimum.outer(g[:, t], g[t]))",
        "g = np.minimum(g, g[:, t : t + 1] + g[t : t + 1] * f)",
        "g[:] = np.minimum(g + 1, x[:, None] - g[t])",
        "g[:, 1:] = np.maximum(g[:, 1:], g[:, t, None] - g[t, 1:] + t)",
        "g[:] = np.minimum(g, g[t, :, None] + g[t])",
        "g[:] = np.minimum(g, g[:, t, None] + g[t - 1] + 1)",
        "a[:] = np.minimum(a, g[:, t, None] + a[t])",
        "a[:, 0] = np.maximum(a[:, 0], a[t, 0] - x)",
        "x[:] = np.minimum(x, x[t] + g[t])",
    ]
    with _loop(w, f"for t in range({choose.pick(['n', 'n', 'n', '1, n', 'n - 1, -1, -1'])}):"):
        for _ in range(choose.pick([1, 1, 1, 2])):
            w.line(choose.pick(forms))


def irregular(w):
    w.choose.pick([groups, bits, sparse, dwindling, idling, binning, pivoting])(w)
