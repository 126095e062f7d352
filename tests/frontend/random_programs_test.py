"""Random programs of loops, branches and jumps, whose variables change type, match Python."""

import random

import numpy as np
import pytest

from tests.support.compare import assert_same, compiled, function_from

NUMBERS, ARRAYS = "abc", "uv"


def number(rng, depth=2):
    if depth == 0 or rng.random() < 0.3:
        leaves = ["0", "1", "2.5", "n", "t", "x[k % len(x)]", "f[k % 3]", "u[0]", "k", "len(log)"]
        return rng.choice([*NUMBERS * 3, *leaves])
    p, q = number(rng, depth - 1), number(rng, depth - 1)
    forms = [f"({p} + {q})", f"({p} - {q})", f"max({p}, {q})", f"min({p}, {q})", f"abs({p})"]
    return rng.choice(
        [*forms, f"({p} or {q})", f"({p} if {condition(rng, 0)} else {q})", f"({p} / 2)"]
    )


def condition(rng, depth=1):
    simple = f"{number(rng, depth)} {rng.choice(['<', '>=', '!='])} {number(rng, 0)}"
    return f"{simple} {rng.choice(['and', 'or'])} k % 2" if rng.random() < 0.2 else simple


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        name, array = rng.choice(NUMBERS), rng.choice(ARRAYS)
        if depth and rng.random() < 0.55:
            header = rng.choice(["if", "if", "for", "for", "while"])
            looping = header != "if"
            if header == "if":
                lines.append(f"if {condition(rng)}:")
            elif header == "for":
                lines.append(rng.choice(["for k in range(n):", "for k in range(k % 4):",
                                         f"for {name} in x:", "for k in (1, 2):"]))  # fmt: skip
            else:
                lines += [f"while fuel < 9 and ({condition(rng, 0)}):", "    fuel += 1"]
            lines += [f"    {line}" for line in block(rng, depth - 1, in_loop or looping)]
            if rng.random() < 0.3:
                lines += ["else:", *(f"    {line}" for line in block(rng, depth - 1, in_loop))]
            continue
        choices = [
            f"{name} = {number(rng)}",
            f"{name} += {number(rng, 1)}",
            f"{name} += 1",
            "k += 1",
        ]
        choices += [f"{name}, c = c, {name}", "u, v = v, u", f"{array} = {array} * 0.5 + x[0]"]
        choices += [f"{array}[k % len(x)] = {number(rng, 1)}", f"log.append({number(rng, 1)})"]
        choices += [
            f"{array} = {array}[::-1]",
            f"box['w'] = {number(rng, 1)}",
            f"{name} = box['w']",
        ]
        lines.append(rng.choice(choices))
    if depth < 3 and rng.random() < 0.25:
        jumps = ["break", "continue"] * 2 if in_loop else []
        jump = rng.choice([*jumps, f"return {number(rng, 1)}, v", "raise ValueError('stop')"])
        lines += [f"if {condition(rng, 0)}:", f"    {jump}"] if rng.random() < 0.7 else [jump]
    return lines


def program(seed):
    start = "a, b, c, k, fuel, u, v, log, box = 0, t, x[0], 0, 0, x, x + 1, [], {'w': 0}"
    return [start, *block(random.Random(seed), 3, False), "return a, b, c, k, u, v, log, box"]


def compare(seed):
    function = function_from(["x", "f", "n", "t"], program(seed))
    twin, rng = compiled(function), np.random.default_rng(seed)
    for size, n in ((3, 2), (4, 3), (2, 0)):
        x, f = rng.integers(-8, 9, size) / 2, rng.integers(-8, 9, 3).astype(np.float32) / 4
        assert_same(function, x, f, n, float(rng.integers(-3, 4)), wrap=lambda _: twin)


@pytest.mark.parametrize("seed", range(8))
def test_random_program(seed):
    compare(seed)
