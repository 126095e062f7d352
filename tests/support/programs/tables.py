"""Loops over single elements that fill tables, may raise, or relax a row at a time."""

from tests.support.programs.arguments import ARRAYS
from tests.support.programs.scope import Variable

# Each {a|b} stands for one of its alternatives. Some of them change the dependences.
_PROGRAMS = (
    """
    s1 = (np.outer(u, u[::-1]) % 7).astype({np.int32|np.int16|np.int8|u.dtype})
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            for d in range({i + 1|i + 1|i}, {j|j|j|j + 1}):
                term = s1[i, d] {+|-|^} s1[{d|d|d - 1}, {j|j|j - 1}]
                s1[i, j] = {max|min}(s1[i, j], term)
            {s1[i, j] %= 11|s1[j, i] = s1[i, j] % 3|pass}
    """,
    """
    for d in range(n):
        for i in range({n|3}):
            for j in {range(n)|range(1, n - 1)|range(n - 1, -1, -1)|range(i, n)}:
                term = g[i, {d|d|2}] {+|-} g[{d|d|i}, j] * 0.5
                {if term < g[i, j]: |if term > 1: |}g[i, j] = term % 5{||; x[j] = g[i, d]}
                {pass|pass|x[j] += g[i, d]}
    """,
    """
    s1 = np.zeros(n, {float|np.float32|np.uint8})
    s2 = 0
    for i in range(n):
        term = {0.0|0.0|float(x[i])|-0.0|f}
        for j in range({m|i % 5}):
            gap = float(a[i, j]) - {1.0|float(x[i])}
            term {+=|+=|+=|-=} {gap * gap|gap * gap|abs(gap)|gap * gap - 1|1 / gap}
            {pass|pass|if term > 9: break|s2 += gap > 0}
        {pass|pass|x[i] += 1}
        gap = {math.sqrt(term)|math.sqrt(term) / x[i]|1 / term|term|int(term)}
        {s1|s1|x}[i] {=|+=} gap
        {pass|pass|s1[i] += 1 / (term - 4)|b[i, 0] = y[u[i] * {1|7}]}
    """,
    """
    for term in range(2):
        for i in range(1, n - 1):
            a[i, 1:-1] {+=|=} a[i - 1, {:-2|2:}] - a[{i|i + 1}, {2:|2:|:-2|1:-1}]
            {pass|pass|b[i, 1:-1] = a[i, {1:-1|2:}]}
            for j in range(1, m - 1):
                a[i, j] = (a[i, j] + a[i, j - 1] {|- a[i, j + 1]|- b[i, j]}) / 4
    """,
)


def tables(w):
    w.variables += [Variable(name, *ARRAYS[name]) for name in "abgxyu"]
    text = w.choose.pick(_PROGRAMS)
    while "}" in text:
        inside, after = text.split("}", 1)
        before, options = inside.rsplit("{", 1)
        text = before + w.choose.pick(options.split("|")) + after
    for line in text.strip("\n").rstrip().splitlines():
        w.line(line.removeprefix("    "))
