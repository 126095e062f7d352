"""Factorisations, solves and rank-k updates, with slips that change their dependences."""

from tests.support.programs.arguments import ARRAYS
from tests.support.programs.scope import Counter, Variable, plus

# In terms of the trip i, a neighbour p of it, and the index d of an inner loop over a triangle.
_STEPS = (
    "{A}[i] = ({A}[i] - {G}[{p}, :i] @ {A}[:i]) % 5",
    "{A}[i] = ({G}[i + 1:, {p}] @ {A}[i + 1:] + {A}[{p}]) % 5",
    "{A}[i] = ({G}[{p}] @ {A}) % 5",
    "t = {G}[{p}] @ {G} % 5; b[i] = (t - t.max()) @ {A} % 5",
    "{G}[i, i:] = ({G}[i, i:] - {G}[{p}, :i] @ {G}[:i, i:]) % 5",
    "{G}[i + 1:, i] = ({G}[i + 1:, :i] @ ({G}[{p}, :i] * x[:i]) + 1) % 5",
    "{G}[i:, i] = {G}[i, i:] = {A}[i:] @ {A}[{p}] % 7",
    "x[i] = (x[{p}] - {G}[i, :i] @ x[:i]) % 5",
    "x[i] = ({G}[i + 1:, i] @ x[i + 1:] + 1) % 5",
    "x[:i] -= x[{p}] * x[:i][::-1] % 3",
    "for d in range(i): {G}[i, d] = ({G}[{p}, d] - {G}[i, :d] @ {G}[d, :d]) % 5",
    "for d in range(i + 1): {G}[i, d] = ({G}[i, d] - {G}[i, :d] @ {G}[:d, d]) % 5",
    "for d in range(n): {A}[i] += {G}[{p}, d] * {A}[d] * 0.125",
    "for d in range(m): {G}[i, :i + 1] += f * {A}[{p}, d] * {A}[:i + 1, d]",
    "for d in range(m): {G}[i, i:] += {A}[i:, d] * {A}[i, d] - {A}[i:, d] * {A}[{p}, d]",
    "for d in range(m): {A}[:i, d] += {A}[{p}, d] * 0.25 * {G}[i, :i]",
    "for d in range(i + 1, n): {G}[d, i:] -= np.sign({G}[d, {p}]) * {G}[i, i:]",
    "for d in range(i + 1, n): {G}[d:, d] -= np.sign({G}[d:, i]) * np.sign({G}[d, {p}])",
    "{G}[i + 1:, i + 1:] -= np.outer(np.sign({G}[i + 1:, {p}]), {G}[i, i + 1:] % 3)",
    "{A}[...] += {G}[:, {p}, None] * {A}[i].copy() * 0.125",
    "{A}[:i] -= np.outer({G}[:i, i], {A}[{p}] % 3)",
    "{G}[i, i] = {G}[{p}, :i].sum() % 3",
    "x[i] = ({G}[i] * np.repeat({G}[:, {p}], 3)[:n]).sum() % 5",
)


def eliminations(w):
    choose = w.choose
    w.variables += [Variable(name, *ARRAYS[name]) for name in "gabx"]
    w.line("s1 = g.copy()")
    low = choose.pick([0, 0, 1])
    header = choose.pick([f"range({low}, n)"] * 4 + [f"range(n - 1, {low - 1}, -1)"])
    with w.block(f"for i in {header}:", Counter("i", "n", low), True):
        for _ in range(choose.pick([1, 1, 2, 2, 3])):
            first, *others = choose.pick(_STEPS).split("{")
            own = {"A": choose.pick("ab"), "G": choose.pick(["g", "g", "s1", "s1.T"])}
            for part in others:
                # Each mention may be of another array, or of the trip before.
                other = {"A": choose.pick("ab"), "G": choose.pick(["g", "s1"])}
                names = other if choose.chance(30) else own
                first += f"{{{part}".format(p=plus("i", -low * choose.chance(30)), **names)
            w.line(first)
