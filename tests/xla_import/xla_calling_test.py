"""Calling a loaded module, from Python and from the command line."""

import pickle
import re
import sys

import ml_dtypes
import numpy as np
import pytest

import numfuse as nf
from numfuse.cli.main import main
from numfuse.jit import cache_key
from numfuse.passes.rewriter import Rewriter

DIVIDE = """HloModule ratio
ENTRY e { x.1 = f32[2,2] parameter(0)  y.2 = f32[2,2] parameter(1)  r = divide(x.1, y.2) }"""
X = np.array([[1, 2], [3, 0]], np.float32)


def _checking(target, expected):
    return f"""e {{ a = f32[3] constant({{1, 2, nan}})  b = f32[3] add(a, a)
        c = f32[3] constant({{2, {expected}, nan}})
        d = () custom-call(b, c), custom_call_target="check.{target}"  ROOT r = copy(b) }}"""


@pytest.mark.filterwarnings("error")
def test_any_layout_is_taken_and_nothing_warns():
    function = nf.load_hlo(DIVIDE)
    for x in X.T.copy().T, X.astype(">f4"), X.tolist(), np.repeat(X, 2, 1)[:, ::2], X:
        for mode in None, "raise":
            with np.errstate(all=mode):
                result = function(x, X[::-1].copy())
            np.testing.assert_array_equal(
                result, np.float32([[1 / 3, np.inf], [3, 0]]), strict=True
            )
    assert (function.stats().compiles, function.stats().compiled_calls) == (1, 10)
    assert function.compiled_calls > 0  # Some went straight through the dispatcher.


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([X], TypeError, "takes 2 arguments"),
        (
            [X, X.astype(float)],
            TypeError,
            r"argument 1 \(y.2\) of ratio must have the dtype float32",
        ),
        ([X, X[:1]], ValueError, r"the shape \(2, 2\), not \(1, 2\)"),
        ([X, None], TypeError, "dtype"),
    ],
)
def test_wrong_arguments_are_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        nf.load_hlo(DIVIDE)(*arguments)


def test_results_are_new_arrays_in_nested_tuples():
    function = nf.load_hlo("""e { p = (bf16[2], (s32[])) parameter(0)
        x = get-tuple-element(p), index=0   none = () tuple()
        r = ((bf16[2], (s32[])), bf16[2], ()) tuple(p, x, none) }""")
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    (first, (number,)), second, nothing = function((x, (7,)))
    assert first.dtype == x.dtype and first.tolist() == second.tolist() == [1.5, -2]
    assert not np.shares_memory(first, second) and not np.shares_memory(first, x)
    assert (number, number.dtype, nothing) == (7, np.int32, ())
    with pytest.raises(TypeError, match="bfloat16"):
        function((x.view(np.uint16), (7,)))


def test_large_constants_are_not_part_of_cached_code(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_key, "IMPORT_TIME", float("inf"))
    with nf.flags.override(tf_xla_persistent_cache_directory=tmp_path):
        for first in 0, 5:
            numbers = list(range(first, first + 100))
            text = f"e {{ c = s32[100] constant({{{str(numbers)[1:-1]}}})  r = negate(c) }}"
            function = pickle.loads(pickle.dumps(nf.load_hlo(text)))
            assert (-function()).tolist() == numbers
            assert function.stats().disk_hits == (first > 0)


def test_constant_folding_can_be_turned_off():
    function = nf.load_hlo("e { a = f32[] constant(3)  r = multiply(a, a) }")
    assert "multiply" not in function.compiler_ir(stage="optimized_hlo")
    with nf.flags.override(xla_disable_hlo_passes="constant_folding"):
        assert "multiply" in function.compiler_ir(stage="optimized_hlo") and function() == 9


@pytest.mark.parametrize(
    ("target", "near", "far"),
    [
        ("expect_eq", 4, 4.0000005),
        ("expect_close", 4.000001, 4.00001),
        ("expect_almost_eq", 4.003, 4.005),
    ],
)
def test_checks(target, near, far):
    assert nf.load_hlo(_checking(target, near))()[1] == 4
    with pytest.raises(
        nf.HloCheckError, match=rf"{target} on line 3: 1 of 3 .* at \[1\]: 4.0, not"
    ):
        nf.load_hlo(_checking(target, far))()


@pytest.fixture
def numfuse(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ratio.hlo").write_text(DIVIDE)

    def run(words, status=0):
        monkeypatch.setattr(sys, "argv", ["numfuse", *words.split()])
        with nf.flags.override(xla_disable_hlo_passes=()), pytest.raises(SystemExit) as caught:
            main()
        output = "".join(capsys.readouterr())
        assert (caught.value.code or 0) == status, output
        return output

    return run


def test_run_hlo_counts_passes_and_failures(numfuse, tmp_path):
    (tmp_path / "good.hlo").write_text(_checking("expect_eq", 4))
    (tmp_path / "wrong.hlo").write_text(_checking("expect_eq", 5))
    (tmp_path / "cut.hlo").write_text(DIVIDE[:-9])
    output = numfuse("run-hlo . --xla_disable_hlo_passes=constant_folding absent.hlo", status=1)
    assert "FAIL cut.hlo: line 2, column" in output and "PASS good.hlo (1 check)" in output
    assert "FAIL wrong.hlo: check.expect_eq" in output and "No such file" in output
    assert output.endswith("\n2 passed, 3 failed\n")
    assert re.search(r"3 iterations: best .* ms", numfuse("run-hlo ratio.hlo --iterations 3"))


@pytest.mark.parametrize("words", ["run-hlo ratio.hlo ratio.hlo", "opt ratio.hlo"])
def test_an_unknown_pass_is_one_usage_error(numfuse, words):
    output = numfuse(f"{words} --xla_disable_hlo_passes=simplfy", status=2)
    assert output.count("simplfy") == 1 and "simplify" in output and "FAIL" not in output


def test_run_hlo_reads_and_writes_arrays(numfuse):
    np.savez("in.npz", y=X + 1, x=X)
    assert numfuse("run-hlo ratio.hlo --inputs in.npz --output out.npz").endswith(
        "1 passed, 0 failed\n"
    )
    assert np.load("out.npz")["arr_0"].tolist() == (X / (X + 1)).tolist()
    np.savez("in.npz", X)
    assert "has 1 arrays, but the module takes 2" in numfuse("run-hlo ratio.hlo --inputs in.npz", 1)
    printed = [numfuse(f"run-hlo ratio.hlo --print_literals --seed {seed}") for seed in (1, 1, 2)]
    assert printed[0] == printed[1] != printed[2]


@pytest.mark.parametrize(
    "keys", [("y", "other"), ("y.2", "x"), ("y", "arr_0"), ("other", "x"), ("arr_1", "arr_0")]
)
def test_run_hlo_gives_each_named_array_to_its_parameter(numfuse, keys):
    np.savez("in.npz", **dict(zip(keys, (X + 1, X), strict=True)))
    numfuse("run-hlo ratio.hlo --inputs in.npz --output out.npz")
    assert np.load("out.npz")["arr_0"].tolist() == (X / (X + 1)).tolist()


def test_commands_refuse_the_wrong_files(numfuse, tmp_path):
    for command in "run-hlo", "opt":
        assert "would overwrite" in numfuse(f"{command} ratio.hlo --output ./ratio.hlo", status=2)
    assert (tmp_path / "ratio.hlo").read_text() == DIVIDE
    assert "no .npz or .npy file" in numfuse("run-hlo ratio.hlo --inputs ratio.hlo", status=1)
    assert "No such file" in numfuse("run-hlo ratio.hlo --inputs=", status=1)
    (tmp_path / "folder.hlo").mkdir()
    assert "has no *.hlo files" in numfuse("run-hlo folder.hlo", status=1)
    assert numfuse("run-hlo .").endswith("1 passed, 0 failed\n")


def test_run_hlo_notices_a_faulty_pass(numfuse):
    class Faulty(Rewriter):
        def rewrite(self, op):
            if op.opcode != "divide":
                return self.copy(op)
            return [self.elementwise("multiply", *self.copy(op), self.constant(np.float32(1.01)))]

    handle = nf.register_pass(lambda module: Faulty(module).run())
    try:
        assert "differs from the interpreter's" in numfuse("run-hlo ratio.hlo", status=1)
        numfuse("run-hlo ratio.hlo --rel_error_bound=0.02")
        numfuse("run-hlo ratio.hlo --reference_platform=none")
    finally:
        handle.remove()


def test_opt(numfuse, tmp_path):
    (tmp_path / "dead.hlo").write_text(
        "e { x = f32[9] parameter(0) ROOT y = negate(x) z = sine(x) }"
    )
    assert "remove_dead_code" in numfuse("opt --list-passes").split()
    assert "sin" in numfuse("opt dead.hlo --stage=hlo") and "sin" not in numfuse("opt dead.hlo")
    assert "sin" in numfuse("opt dead.hlo --passes=simplify")
    assert "sin" not in numfuse("opt dead.hlo --stage=hlo --passes=simplify,remove_dead_code")
    assert "fneg" in numfuse("opt dead.hlo --stage=llvm --passes=")
    assert "no pass 'dce'" in numfuse("opt dead.hlo --passes=dce", status=2)
    assert "No such file" in numfuse("opt absent.hlo", status=1)
