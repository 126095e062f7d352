"""The forms of HLO text that load, and the errors for those that do not."""

import random

import numpy as np
import pytest

import numfuse as nf
from numfuse.hlo.verifier import verify
from tests.support.xla_programs import mutated, random_module
from tests.support.xla_text import ADD

SHORT = f"""HloModule sums, entry_computation_layout={{(f32[2,3]{{1,0}})->f32[2]{{0}}}}

{ADD}
ENTRY main.3 {{
  x.1 = f32[2,3]{{1,0}} parameter(0)
  zero = f32[] constant(0)
  ROOT sum.2 = f32[2]{{0}} reduce(x.1, zero), dimensions={{1}}, to_apply=add
}}
"""
LONG = r"""HloModule sums, is_scheduled=true, input_output_alias={ {}: (0, {}, may-alias) },
  entry_computation_layout={(f32[2,3]{1,0})->f32[2]{0}}

FileNames
1 "C:\\modèles//a \"b\" /*.py"

FunctionNames
1 "<module>"

FileLocations
1 {file_name_id=1 function_name_id=1 line=12 end_line=12 column=8 end_column=88}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

%add (a: f32[], b: f32[]) -> f32[] {
  %b = f32[] parameter(1), metadata={op_name="sum{" stack_frame_id=1}
  %a = f32[] parameter(0)
  ROOT %r = f32[] add(f32[] %a, f32[] %b)  // It's "short.
}

%fused (p: (f32[3,2], /*index=1*/f32[])) -> f32[2] {
  %p = (f32[3,2]{0,1}, f32[]) parameter(0)
  %x = f32[3,2]{0,1} get-tuple-element((f32[3,2]{0,1}, f32[]) %p), index=0
  %zero = f32[] get-tuple-element(%p), index=1
  ROOT %sum = f32[2]{0:T(128)S(1)} reduce(%x, %zero),
      dimensions={0}, to_apply=%add
}

ENTRY %main (x: f32[2,3]) -> f32[2] {
  %x = f32[2,3]{1,0} parameter(0), sharding={devices=[1,1]<=[1]}, parameter_replication={false}
  %t = f32[3,2]{0,1} bitcast(f32[2,3]{1,0} %x)
  %zero = f32[] constant(-0)
  %p = (f32[3,2]{0,1}, f32[]) tuple(%t, /*index=1*/%zero)
  ROOT %y = f32[2]{0} fusion(%p), kind=kLoop, calls=%fused, backend_config={"a":{"b":["}"]}}
  %unused = token[] after-all(), control-predecessors={%y}
}
"""
BARE = """main { x = f32[2,3] parameter(0) zero = f32[] constant(0)
  y = reduce(x, zero), dimensions={1},
      to_apply={ a = f32[] parameter(0) b = f32[] parameter(1) r = add(a, b) } }"""


@pytest.mark.parametrize("text", [SHORT, LONG, BARE], ids=["short", "long", "bare"])
@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff\n\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \r").replace("  ", "\t").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("  ", "\xa0 ").encode("utf-8"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_forms_load_alike(text, save):
    assert nf.load_hlo(save(text)).interpret([[1, 2, 3], [4, 5, 6]]).tolist() == [6, 15]


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        (
            "f32[2,2] constant({ /*i0=0*/ {1, -inf}, {2.5e-1, nan} })",
            [[1, -np.inf], [0.25, np.nan]],
        ),
        ("pred[3] constant({true, 0, 1})", [True, False, True]),
        ("u64[] constant(18446744073709551615)", 2**64 - 1),
        ("s4[2] constant({-8, 7})", [-8, 7]),
        ("c64[2] constant({(1, -2), (inf, 0)})", [1 - 2j, np.inf]),
        ("bf16[] constant(1.01)", 1.0078125),
        ("f32[2,0] constant({ {}, {} })", np.zeros((2, 0))),
        ("(s32[1], (f32[])) constant(({3}, (2)))", [3]),
    ],
)
def test_constants(constant, expected):
    result = nf.load_hlo(f"e {{ c = {constant} }}").interpret()
    result = result[0] if isinstance(result, tuple) else result
    np.testing.assert_array_equal(result.astype(np.asarray(expected).dtype), expected, strict=True)


def test_a_nan_keeps_its_sign_and_payload():
    assert nf.load_hlo("e { c = f16[] constant(-nan(0x3)) }").interpret().view("u2") == 0xFC03


def _entry(line):
    known = "x = f32[2,3] parameter(0)\ni = s32[] constant(0)\nz = f32[] constant(0)"
    return f"{ADD}ENTRY e {{\n{known}\n{line}\n}}"


@pytest.mark.parametrize(
    ("line", "culprit", "cause"),
    [
        ("y = f32[3,2] add(x, x)", "add", "given as f32[3,2], but add makes it f32[2,3]"),
        ("y = f32[2,3] add(x, z)", "add", "must have one shape"),
        ("y = f32[2,3] add(x)", "add", "must be 2, not 1"),
        ("y = f32[2,3] add(x, w)", "w)", "no earlier instruction"),
        ("y = f32[2,3] add(f32[6] x, x)", "x, x", "has the shape f32[2,3], not f32[6]"),
        ("y = f32[2,3] and(x, x)", "and", "not f32"),
        ("y = f32[2,3] frobnicate(x)", "frob", "'frobnicate' is unknown"),
        ("y = f32[2,3] negate(x), fast=true", "true", "no attribute 'fast'"),
        ("x = f32[2,3] negate(x)", "x", "a second instruction"),
        ("y = f33[2] negate(x)", "f33", "no element type"),
        ("y = f32[<=2] negate(x)", "f32", "dynamic sizes"),
        ("y = f32[2,3]{0,0} negate(x)", "f32", "layout"),
        ("y = f32[99] constant({...})", "{", "elided"),
        ("y = f32[3] constant({1, 2})", "{", "needs 3 numbers"),
        ("y = f32[2,2] constant({{1}, {2, 3, 4}})", "{", "braces"),
        ("y = s8[] constant(128)", "128", "outside the range"),
        ("y = f32[] parameter(2)", "param", "expected parameter(1)"),
        ("y = f32[2,3] all-reduce(x), replica_groups=[1,2]<=[2]", "all-", "collective"),
        ('y = f32[] custom-call(x), custom_call_target="mine"', '"', "'mine' is unknown"),
        ("y = f32[1000000,1000000,1000] broadcast(z)", "f32", "larger than this machine's"),
        ("y = f32[7] reshape(x)", "reshape", "6 elements, not 7"),
        ("y = f32[2,4] broadcast(x), dimensions={0,1}", "{", "dimensions must be"),
        ("y = f32[2,4] slice(x), slice={[0:2], [0:4]}", "{", "within each axis"),
        ("y = f32[2,2] transpose(x), dimensions={0,0}", "{", "distinct axes"),
        ("y = f32[3,3] dynamic-slice(x, i, i), dynamic_slice_sizes={3,3}", "dyn", "does not fit"),
        ("y = f32[] dynamic-update-slice(z, x)", "dyn", "does not fit"),
        ("y = f32[2,3] pad(x, z), padding=0_0_-1x0_0", "0_0", "padding must be"),
        ("y = f32[2,3] pad(x, z), padding=0_999999999999999x0_0", "pad", "larger than"),
        (
            "y = f32[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
            "dot",
            "differ",
        ),
        (
            "y = s32[] reduce(i, i), dimensions={}, to_apply=add",
            "reduce",
            "must have the shape f32[]",
        ),
        ("y = f32[] call(z, z), to_apply=e", "e\n", "no earlier computation"),
        (
            "y = f32[1,1] reduce-window(x, z), window={size=2x3 stride=0x1}, to_apply=add",
            "{",
            "window",
        ),
        ("y = f32[] get-tuple-element(x), index=0", "get", "must be a tuple"),
        ("y = " + "(" * 999 + ")" * 999 + " tuple()", "(" * 935 + ")", "nested more than 64"),
        ('y = f32[] negate(z), metadata={a="' + '\\"' * 10**5, '"', "inside this string"),
        ("y = f32[] negate(z) /* open", "/*", "inside this comment"),
    ],
    ids=lambda x: x[:30],
)
def test_errors_have_a_place_and_a_cause(line, culprit, cause):
    with pytest.raises(nf.HloError) as caught:
        nf.load_hlo(_entry(line))
    error = caught.value
    assert cause in error.cause
    assert (error.line, error.column) == (10, f"{line}\n".index(culprit) + 1)
    assert f"line 10, column {error.column}: {error.cause}" in str(error)


def test_text_that_is_cut_anywhere_is_refused():
    for text in SHORT, LONG:
        for end in range(len(text.rstrip())):
            with pytest.raises(nf.HloError):
                nf.load_hlo(text[:end])


def test_the_header_must_agree_with_the_entry():
    with pytest.raises(nf.HloError, match="line 1, .*entry_computation_layout"):
        nf.load_hlo(SHORT.replace("->f32[2]", "->f32[3]"))


def test_results_must_fit_in_memory_together():
    parts = f"({', '.join(['f32[99999999]'] * 9999)}) tuple({', '.join('x' * 9999)})"
    with pytest.raises(nf.HloError, match="the results needs at least"):
        nf.load_hlo(f"e {{ x = f32[99999999] parameter(0) y = {parts} }}")


def test_mlir_gets_a_hint():
    with pytest.raises(nf.HloError, match=r'as_text\("hlo"\)'):
        nf.load_hlo("module @jit_f attributes {} {}")


@pytest.mark.parametrize(("calls", "count", "cause"), [(1, 999, "nested"), (2, 40, "instructions")])
def test_calls_that_go_too_deep_or_too_wide_are_refused(calls, count, cause):
    text = "c0 { x = f32[] parameter(0) }"
    for k in range(count):
        lines = (f"y{j} = f32[] call(x), to_apply=c{k}" for j in range(calls))
        text += f"\nc{k + 1} {{ x = f32[] parameter(0) {' '.join(lines)} }}"
    with pytest.raises(nf.HloError, match=cause):
        nf.load_hlo(text)


def test_damaged_text_is_refused_or_stays_in_bounds():
    outcomes = set()
    for seed in range(200):
        text, arguments = random_module(seed, 2)
        try:
            function = nf.load_hlo(mutated(text, random.Random(seed)))
        except nf.HloError:
            outcomes.add("refused")
            continue
        verify(function.program().module)
        if "while" not in text and function.parameter_shapes == nf.load_hlo(text).parameter_shapes:
            function.interpret(*arguments)  # It checks every index.
            outcomes.add("ran")
    assert outcomes == {"refused", "ran"}
