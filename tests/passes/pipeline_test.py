"""The driver, and the whole pipeline on the benchmarks and on random programs."""

import contextlib
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.programs import all_programs
from numfuse import flags, frontend
from numfuse.hlo.interpreter import interpret
from numfuse.hlo.parser import parse
from numfuse.hlo.printer import externals, to_text
from numfuse.hlo.verifier import InvalidModule
from numfuse.passes.pipeline import PIPELINE, optimize
from tests.passes.checking import assert_optimized
from tests.support import reference
from tests.support.compare import function_from

SMALL = """def f(x: f64):
    a = f64.negate(x)
    b = f64.negate(a)
    return b
"""


def test_each_pass_is_observed_and_timed():
    seen, seconds, module = [], {}, parse(SMALL)
    result = optimize(module, lambda *step: seen.append(step), seconds=seconds)
    names, befores, afters = zip(*seen, strict=True)
    assert (*befores, result) == (module, *afters)
    assert set(names) == set(seconds) == {run.__name__ for run in PIPELINE}
    assert result.body.results == result.body.params == module.body.params


def test_a_module_with_nothing_to_improve_comes_back_itself():
    module = optimize(parse(SMALL.replace("return b", "return a")))
    assert optimize(module) is module


def test_a_pass_can_be_disabled():
    with flags.override(xla_disable_hlo_passes=["simplify"]):
        assert len(optimize(parse(SMALL)).body.ops) == 2


@pytest.mark.parametrize("name", ["simplfy", "expand_matmul"])
def test_an_unknown_or_required_pass_cannot_be_disabled(name):
    with flags.override(xla_disable_hlo_passes=[name]), pytest.raises(ValueError, match=name):
        optimize(parse(SMALL))


def test_the_pass_that_breaks_a_module_is_named():
    def drop_first_op(module):
        return replace(module, body=replace(module.body, ops=module.body.ops[1:]))

    with pytest.raises(InvalidModule, match=r"after the pass drop_first_op.*not in scope"):
        optimize(parse(SMALL), verify=True, passes=[drop_first_op])


def test_the_manual_lists_every_pass_and_its_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "ir.md").read_text()
    assert all(f"| `{run.__name__}` |" in manual for run in PIPELINE)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})


@pytest.mark.parametrize("program", all_programs(), ids=lambda program: program.name)
def test_a_benchmark_keeps_its_results(program):
    module = assert_optimized(program.function, *program.arguments("tiny"), rtol=program.rtol)
    text = to_text(module, locations=True)
    assert to_text(parse(text, externals(module)), locations=True) == text


STATEMENTS = """
    {a} = {b} * 0.5 + {c}
    {a} = {b} - i
    {a} = {b}.copy()
    {a} = {b}
    {a} = {b}[::-1]
    {a} = {b}[:]
    {a}, {b} = {b}, {a}
    {a}, {b}, {c} = {b}, {c}, {a}
    {a}, {b} = {b}, {a} + {c}
    {a} = np.zeros(len(x))
    {a} = np.roll({b}, 1) / (1 + {c} @ {c})
    {a} = np.stack([{b}, {c}])[1] + 1
    {a} = np.exp(-{b} * {b})
    {a} += {b}
    {a}[:] = {b} - 1
    {a}[1:] = {b}[:-1]
    {a}[0] = s
    {a}[k[i]] += 1
    {a}[i + k[1]] = 2
    {a}[{b} > 0] = np.sqrt({b}[{b} > 0]) + {c}[{b} > 0]
    {a}[np.argmax({b})] = 0
    s += {a}[{b} < 0].sum()
    s += {a}[1]
    s += np.log({a}).max() > 0
    n += 2
    s += {a}[k[i % 4] + 1]
    s += {a}[k[i:] + 1].sum()
    {a}[1:-1] = ({b}[2:] + {b}[:-2]) / 2
    {a} = {b}[k[:1] * 0] + {c}
    {a} = np.where({b} > {c}, {b}, {c}[k[1] % 3])
"""
HEADS = """
    for i in range(k[0]):
    for i in range(k[2]):
    for i in range(3):
    while (n := n + 1) < k[3] + 4:
    for i in range(k[0]):
    if {a}[0] > 0:
    if i % 2:
    with np.errstate(all='ignore'):
"""


def random_lines(rng, depth=0, in_loop=False):
    def pick(text):
        return rng.choice(text.strip().splitlines()).strip().format(**names)

    for _ in range(rng.randint(1, 3) + (not depth)):
        names = dict(zip("abc", rng.sample("xyzw", 3), strict=True))
        if rng.random() < (0.45, 0.25, 0)[depth]:
            yield (head := pick(HEADS))
            inner = random_lines(rng, depth + 1, in_loop or head.startswith(("for", "while")))
            yield from (f"    {line}" for line in inner)
        elif in_loop and rng.random() < 0.08:
            yield pick("if {a}[1] > 0.5: break")
        else:
            yield pick(STATEMENTS)


def is_silent(module, arguments):
    with np.errstate(all="raise", under="ignore"), contextlib.suppress(Exception):
        try:
            interpret(module, [np.copy(x) for x in arguments])
        except FloatingPointError:
            return False
    return True


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_keeps_its_meaning(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    returned = rng.sample(["x", "y", "z", "w", "x * 1", "z.sum()", "s", "n"], rng.randint(1, 4))
    start = "z, w, s, n, i = x * 2, np.ones(len(x)), x[0], k[0], 0"
    lines = [start, *random_lines(rng), f"return {', '.join(returned)}"]
    print("\n".join(lines))
    function, size = function_from(["x", "y", "k"], lines), rng.choice([4, 4, 300])
    twin = reference.interpreted(function)
    for trips in ([3, 1, 2, 1], [0, 2, 1, 4], [4, 3, 0, 0]):
        size += seed % 2
        x = numbers.uniform(-1, 1, size)
        y = x[::-1] if rng.random() < 0.15 else numbers.uniform(-1, 1, size)
        arguments = x, y, np.array(trips)
        with np.errstate(all="ignore"):
            assert_optimized(function, *arguments, rtol=1e-9, interpreted=twin)
    trace = frontend.trace(function, (x, y.copy(), arguments[2]), {}, frontend.History())
    if is_silent(trace.module, trace.arguments):
        assert is_silent(optimize(trace.module), trace.arguments)
