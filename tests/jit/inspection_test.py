"""Stages, dumps, listeners, passes, the profile, and the flags that change generated code."""

import re
from dataclasses import replace

import numpy as np
import pytest

import numfuse as nf
from numfuse.hlo import parser, printer
from tests.support.processes import finish, start, write_script

X = np.arange(64.0)


def axpy(a, x, y):
    return a * x + y


def run(function=axpy, *args, strict=True, **flags):
    with nf.flags.override(**flags):
        return nf.jit(function, strict=strict)(*args or (2.0, X, X))


def ir(stage, **flags):
    with nf.flags.override(**flags):
        return nf.jit(axpy).compiler_ir(2.0, X, y=X + 1, stage=stage)


@pytest.mark.parametrize(
    ("stage", "text"),
    [
        ("hlo", "multiply"),
        ("optimized_hlo", "multiply"),
        ("optimized_hlo_dot", "digraph"),
        ("loops", "for "),
        ("llvm", "define"),
        ("asm", "entry:"),
    ],
)
def test_stages(stage, text):
    assert text in ir(stage)


def test_stages_that_do_not_exist():
    with pytest.raises(ValueError, match="choose from hlo, "):
        ir("mlir")


X86 = pytest.mark.skipif(nf.build_info()["isa"] not in ("AVX2", "AVX512"), reason="needs AVX2")


@X86
def test_max_isa_caps_the_instructions():
    old, newer = ir("asm", xla_cpu_max_isa="sse4_2"), ir("asm", xla_cpu_max_isa="avx2")
    assert "xmm" in old and not re.search(r"[yz]mm", old)
    assert "ymm" in newer and "zmm" not in newer
    assert run(xla_cpu_max_isa="sse4_2")[5] == 15


@X86
@pytest.mark.skipif(nf.build_info()["debug"], reason="bounds checks part the product from the sum")
def test_only_fast_math_contracts():
    assert "fmadd" not in ir("asm")
    assert "fmadd" in ir("asm", xla_cpu_enable_fast_math=True)


def test_the_optimisation_level_reaches_llvm():
    assert len(ir("asm", xla_backend_optimization_level=0)) > len(ir("asm"))
    assert run(xla_backend_optimization_level=0)[5] == 15


def test_multi_threading_can_be_turned_off():
    with nf.flags.override(xla_cpu_multi_thread_eigen=False):
        assert nf.get_num_threads() == 1
        assert run(lambda x: x.sum(), np.ones(10**6)) == 10**6


def test_passes_can_be_disabled_and_a_wrong_name_reaches_the_caller():
    def wasteful(x):
        x * x
        return x

    f = nf.jit(wasteful)
    assert "multiply" not in f.compiler_ir(np.arange(3), stage="optimized_hlo")
    with nf.flags.override(xla_disable_hlo_passes="remove_dead_code,simplify"):
        assert "multiply" in f.compiler_ir(np.arange(3), stage="optimized_hlo")
    with pytest.raises(ValueError, match="'bogus'"):
        run(strict=False, xla_disable_hlo_passes="bogus")


def dumped(folder, **flags):
    run(xla_dump_to=folder, **flags)
    return {re.fullmatch(r"module_\d{4}\.axpy\.(.*)", path.name)[1] for path in folder.iterdir()}


def test_dumps_have_the_names_that_xla_gives(tmp_path):
    hlo = {"before_optimizations", "cpu_after_optimizations"}
    later = {"loops.txt", "ir-no-opt.ll", "ir-with-opt.ll", "o"}
    text, dot = {f"{name}.txt" for name in hlo}, {f"{name}.dot" for name in hlo}
    assert dumped(tmp_path / "a") == text | later
    assert dumped(tmp_path / "b", xla_dump_hlo_as_dot=True) == dot | later
    both = dumped(tmp_path / "c", xla_dump_hlo_as_dot=True, xla_dump_hlo_as_text=True)
    assert both == text | dot | later
    (first,) = (tmp_path / "a").glob("*before*")
    assert parser.parse(first.read_text()).name == "axpy"


def test_dumps_around_passes(tmp_path):
    names = {name.partition(".")[2] for name in dumped(tmp_path, xla_dump_hlo_pass_re="^tab")}
    assert names - {"txt", "ll", ""} == {"before_tabulate.txt", "after_tabulate.txt"}


@pytest.mark.parametrize("flag", [{"xla_dump_to": "-"}, {"xla_dump_hlo_as_text": True}])
def test_dumps_to_standard_output(capsys, flag):
    run(**flag)
    assert re.search(r"Begin module_\d+.axpy.before_optimizations.txt", capsys.readouterr().out)


def test_bad_dump_flags_reach_the_caller(tmp_path):
    with pytest.raises(ValueError, match="xla_dump_hlo_pass_re"):
        run(strict=False, xla_dump_to=tmp_path, xla_dump_hlo_pass_re="(")
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError):
        run(strict=False, xla_dump_to=tmp_path / "file")


def test_the_profile_counts_each_kernel_and_shows_its_lines(capsys):
    def smooth(u, steps):
        for _ in range(steps):
            u = np.sort(u)
            u[1:] += u[:-1] * 0.5
        return u.sum()

    assert run(smooth, X, 7, xla_hlo_profile=True) == pytest.approx(smooth(X, 7))
    report = capsys.readouterr().err
    assert report.startswith("Execution profile for smooth")
    assert re.search(r" 7 x  call of sort", report)
    assert re.search(r" 7 x  loop nest.*\n.*inspection_test.py:\d+  u\[1:\] \+= u", report)
    run(smooth, X, 7)
    assert not capsys.readouterr().err


WEIGHTS = np.array([1.0, np.inf])


def test_input_numerics_name_the_variable():
    check = {"tf_xla_check_cluster_input_numerics": True}
    assert run(**check)[1] == 3
    with pytest.raises(FloatingPointError, match="input 'y' of axpy holds NaN"):
        run(axpy, 2.0, X, X * np.nan, strict=False, **check)
    with pytest.raises(FloatingPointError, match="'a' of axpy holds infinity"):
        run(axpy, np.inf, X, X, **check)
    with pytest.raises(FloatingPointError, match=r"'p\['w'\]'"):
        run(lambda p: p["w"] + 1, {"w": WEIGHTS}, **check)
    with pytest.raises(FloatingPointError, match="'WEIGHTS'"):
        run(lambda x: x[:2] + WEIGHTS, X, **check)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_output_numerics_name_the_variable():
    def both(x):
        fine, logs = x + 1, np.log(x)
        return fine, logs

    def invert(x):
        x[:] = 1 / x

    check = {"tf_xla_check_cluster_output_numerics": True}
    assert run(both, X + 1, **check)[1][0] == 0
    assert run(both, X)[1][0] == -np.inf
    with pytest.raises(FloatingPointError, match="output 'logs' of both holds infinity"):
        run(both, X, **check)
    with pytest.raises(FloatingPointError, match="output 'x' of invert"):
        run(invert, X.copy(), **check)


def test_listeners_hear_of_clusters_and_compiles_until_removed():
    heard, f = [], nf.jit(axpy)
    handle = nf.add_activity_listener(heard.append)
    f(2.0, X, X), f(2.0, X, X)
    handle.remove()
    run()
    clustering, compile = heard
    assert (clustering.kind, clustering.name, len(clustering.cluster_sizes)) == (
        "clustering",
        "axpy",
        1,
    )
    assert (compile.kind, compile.name, compile.count, compile.from_disk) == (
        "compile",
        "axpy",
        1,
        False,
    )
    assert compile.seconds > 0


@pytest.mark.filterwarnings("ignore::numfuse.FallbackWarning")
def test_listeners_hear_what_is_unsupported(events):
    nf.jit(lambda x: repr(x))(X)
    assert any(
        e.kind == "remark" and e.topic == "unsupported" and "repr" in e.message for e in events
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((X.astype(int), {"mode": "a"}), "x has dtype int64, not float64"),
        ((X[:5], {"mode": "a"}), "x has shape (5,), not (64,)"),
        ((X[None], {"mode": "a"}), "x has rank 2, not 1"),
        ((X[::-1], {"mode": "a"}), "x has another layout"),
        ((2.0, {"mode": "a"}), "x has changed its type to float"),
        ((X, {"mode": "bb"}), "options['mode'] is 'bb', not 'a'"),
        ((X, {"mode": "a"}, 0), "the arguments are passed differently"),
    ],
)
def test_a_recompile_names_the_failed_guard(events, arguments, reason):
    f = nf.jit(lambda x, options, spare=0: x * len(options["mode"]), strict=True)
    f(X, {"mode": "a"}), f(*arguments)
    (remark,) = (event for event in events if event.kind == "remark")
    assert remark.topic == "recompile"
    assert reason in remark.message


def test_activity_is_logged_through_absl(tmp_path):
    script = """
        from absl import app, logging
        def main(_):
            nf.jit(lambda quiet: quiet + 1, strict=True)(1.0)
            logging.set_verbosity(1)
            nf.jit(np.negative, strict=True)(np.ones(3))
        app.run(main)
    """
    _, log = finish(start(write_script(tmp_path / "script.py", script)))
    assert re.findall(r"Compile\(name='(.*?)'", log) == ["negative"]


def test_a_pass_rewrites_once_for_each_compile_until_removed():
    seen = []

    def subtract_instead(module):
        seen.append(module.name)
        return parser.parse(printer.to_text(module).replace(".add(", ".subtract("))

    f = nf.jit(axpy, strict=True)
    with nf.register_pass(subtract_instead):
        assert [f(2.0, X, X)[5] for _ in range(3)] == [5, 5, 5]
        assert run(xla_disable_hlo_passes="subtract_instead")[5] == 15
    assert run()[5] == 15
    assert seen == ["axpy"]


def test_passes_run_by_stage_and_then_by_phase():
    order = []
    with (
        nf.register_pass(lambda _: order.append("c"), stage="after_optimizations", phase=-1),
        nf.register_pass(lambda _: order.append("b"), phase=2),
        nf.register_pass(lambda _: order.append("a"), phase=1),
    ):
        run()
    assert order == ["a", "b", "c"]
    with pytest.raises(ValueError, match="choose from before_optimizations"):
        nf.register_pass(print, stage="later")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda module: int("oops"), "oops"),
        (lambda module: "text", "the pass mine returned 'text'"),
        (lambda m: replace(m, body=replace(m.body, ops=())), "after the pass mine"),
        (lambda m: replace(m, body=replace(m.body, results=())), "mine changed the types"),
    ],
)
def test_the_error_of_a_pass_reaches_the_caller(function, message):
    with nf.register_pass(function, name="mine"), pytest.raises(Exception, match=message):
        run(strict=False)
