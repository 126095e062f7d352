"""`explain`, and the refusal that `strict` gives."""

import numpy as np
import pytest

import numfuse as nf


def line(function, offset):
    return function.__code__.co_firstlineno + offset


def noisy(u):
    v = u * 2 + u * u - 1
    print("<v>", v[1])
    return v * 3 + v / 2 - u


def program(x, log, rng):
    x += rng.random(len(x)) * 2 - x * x
    log.append(repr(x))
    for step in range(3):
        for i in range(1, step + 9):
            x[i] = x[i - 1] * 0.5
        y = noisy(x)
    z = np.frombuffer(y.tobytes())
    return z * z + 2 * z - 1


def test_clusters_and_fallbacks_are_found_without_running_anything(capsys):
    x, log, rng = np.ones(100), [], np.random.default_rng(0)
    jitted = nf.jit(program)
    report = jitted.explain(x, log, rng)
    assert [(c.function, c.lines[0], c.lines[-1], c.assumed) for c in report.clusters] == [
        ("program", line(program, 1), line(program, 1), False),
        ("program", line(program, 4), line(program, 5), False),
        ("noisy", line(noisy, 1), line(noisy, 1), False),
        ("noisy", line(noisy, 3), line(noisy, 3), False),
        ("program", line(program, 8), line(program, 8), True),
    ]
    assert [f.line for f in report.fallbacks] == [
        line(program, 2),
        line(noisy, 2),
        line(program, 7),
    ]
    assert all(f.file == __file__ and f.reason and f.remedy for f in report.fallbacks)
    assert (x == 1).all() and not log and not capsys.readouterr().out
    assert rng.random() == np.random.default_rng(0).random()
    assert jitted.stats() == nf.jit(program).stats()


def test_after_a_call_nothing_is_assumed(capsys):
    jitted, args = nf.jit(program), (np.ones(100), [], np.random.default_rng(0))
    jitted(*args)
    report = jitted.explain(*args)
    assert [c.assumed for c in report.clusters] == [False] * 5


def test_it_prints_as_annotated_source_and_as_escaped_html():
    report = nf.jit(noisy).explain(np.ones(100))
    rows = str(report).splitlines()
    assert any("cluster 0" in row and "v = u * 2" in row for row in rows)
    assert any("NumPy" in row and 'print("<v>"' in row for row in rows)
    assert any("print() does not compile" in row for row in rows)
    page = report._repr_html_()
    assert "&lt;v&gt;" in page and "<v>" not in page and "background:#" in page


def test_it_says_which_loops_are_vectorised_and_threaded():
    def f(x, y):
        y[:] = np.exp(x)
        for i in range(1, 100):
            y[i] = y[i - 1] * y[i]

    report = nf.jit(f).explain(np.ones(1_000_000), np.ones(1_000_000))
    assert len(report.clusters) == 1 and not report.fallbacks
    loops = {loop.line - line(f, 0): (loop.vectorised, loop.threaded) for loop in report.loops}
    assert loops == {1: (True, True), 2: (False, False)}
    assert "not vectorised, one thread" in str(report)


@pytest.mark.parametrize("f", [lambda u: u * 2, noisy])
def test_it_says_why_the_last_recompile_happened(f, capsys):
    jitted = nf.jit(f)
    jitted(np.ones(9))
    assert jitted.explain(np.ones(9)).last_recompile is None
    for _ in range(2):
        jitted(np.ones(9, np.float32))
    assert "float32" in str(jitted.explain(np.ones(9))).splitlines()[-1]


def test_a_line_that_needs_an_unknown_result_is_not_blamed():
    def f(x):
        found = memoryview(x)
        return found.obj * 2

    report = nf.jit(f).explain(np.ones(9))
    assert [fallback.line for fallback in report.fallbacks] == [line(f, 1)]
    assert report.undecided == {(__file__, line(f, 2))}


def test_a_generator_and_a_builtin_have_no_clusters():
    def generate(x):
        yield x * 2

    for f in (generate, repr):
        report = nf.jit(f).explain(np.ones(9))
        assert not report.clusters and report.fallbacks[0].reason in str(report)


def test_strict_lists_every_offending_line_with_its_calls():
    def third(u):
        return noisy(u)

    def second(u):
        return third(u)

    def first(u):
        return second(u)

    def f(x):
        y = np.frombuffer(x)
        print(y)
        try:
            z = first(y)
        except Exception as error:
            input(error)
        return z

    with pytest.raises(nf.UncompilableError) as raised:
        nf.jit(f, strict=True)(np.ones(9))
    lines = [problem.location[-1].line for problem in raised.value.problems]
    assert lines == [line(f, 1), line(f, 2), line(f, 3), line(noisy, 2), line(f, 6)]
    for caller, offset in ((third, 1), (second, 1), (first, 1), (f, 4)):
        assert f"called from {__file__}:{line(caller, offset)}" in str(raised.value)
