"""Time loops as solvers write them: copies of the last step, boundary rows and leapfrogs."""

from tests.support.programs.arguments import ARRAYS
from tests.support.programs.scope import Counter, Variable


def stepping(w):
    choose = w.choose
    grids = list(choose.pick(["ab", "ab", "xy"]))
    w.variables += [Variable(name, *ARRAYS[name]) for name in grids]
    rank = len(ARRAYS[grids[0]][1])
    for name in ("s1", "s2")[: choose.below(3)]:
        w.line(f"{name} = {choose.pick(['{}.copy()', 'np.zeros_like({})']).format(grids[0])}")
        grids.append(name)
    lasting, cut = list(grids), choose.pick([2, 2, 1, 3])

    def window(name, first=None):
        starts = [choose.between(0, cut) if first is None else first for _ in range(rank)]
        return f"{name}[{', '.join(f'{s}:{s - cut or None}' for s in starts)}]"

    def update(target=None, source=None):
        source = source or choose.pick(grids)
        terms = [window(source), window(source), window(choose.pick(grids))]
        inside = window(target or choose.pick(grids), choose.pick([1, 1, 1, None]))
        scale = choose.pick(["0.5", "0.5", "(1 / f)"])
        w.line(f"{inside} {choose.pick(['=', '=', '-='])} ({' - '.join(terms)}) * {scale}")

    def boundary():
        grid, (to, source) = choose.pick(grids), choose.pick([(0, 1), (-1, -2), (1, 0), (-2, -4)])
        key = choose.pick(["{}", ":, {}", "1:-1, {}", "{}, 1:"][: 1 if rank == 1 else 4])
        value = f"{choose.pick([grid, *grids])}[{key.format(source)}]"
        w.line(f"{grid}[{key.format(to)}] = {choose.pick([value, value, 't'])}")

    def snapshot():
        grid, old = choose.pick(lasting), w.fresh("old")
        w.line(f"{old} = {grid}.copy()")
        grids.append(old)
        if choose.chance(20):
            boundary()
        update(grid, old)

    def hand_down():
        names = list(dict.fromkeys(choose.pick(grids) for _ in range(3)))
        update(names[-1], names[len(names) // 2 - 1])
        if choose.chance(30):
            boundary()
        for target, source in zip(names, names[1:], strict=False):
            w.line(
                choose.pick(["{}[:] = {}", "{}[:] = {}", "{} = {}.copy()"]).format(target, source)
            )

    with w.block("for t in range(steps):", Counter("t", ""), True):
        choose.pick([update, snapshot, hand_down])()
        for _ in range(choose.between(0, 3)):
            choose.weighted({update: 2, boundary: 6, snapshot: 2, hand_down: 1})()
        if choose.chance(20):
            w.line(f"if ({window(choose.pick(grids))} > 40).any(): break")
