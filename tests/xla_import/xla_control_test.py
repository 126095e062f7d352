"""Loops and branches: their results, their counts, and their updates in place."""

import numpy as np
import pytest

import numfuse as nf
from numfuse.hlo.ir import mentioned
from tests.support.xla_text import module, run


def _loop(kind, condition, body, dims="1000"):
    """The state is a counter `i`, a limit `n` and an array `a`."""
    state = f"({kind}[], {kind}[], f32[{dims}])"
    parts = " ".join(f"{name} = get-tuple-element(s), index={k}" for k, name in enumerate("ina"))
    before = f"""more {{ s = {state} parameter(0) {parts} {condition} }}
        step {{ s = {state} parameter(0) {parts} {body} ROOT r = {state} tuple(j, n, b) }}"""
    return (
        f"s = {state} tuple(i, n, a) ROOT w = {state} while(s), condition=more, body=step",
        before,
    )


COUNTING = "one = f32[1] constant({1}) b = add(a, one) "


@pytest.mark.parametrize(
    ("direction", "step", "first", "limit", "trips"),
    [
        ("LT", 1, -3, 4, 7),
        ("LT", 1, 4, -3, 0),
        ("LE", 3, 0, 9, 4),
        ("LE", 2, 1, 0, 0),
        ("GT", -2, 5, -4, 5),
        ("NE", 1, 120, -120, 16),
        ("LT", 100, 0, 124, 55),  # The counter wraps many times before it lands on the limit.
        ("GE", 1, 125, 0, 3),
    ],
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_trips(direction, step, first, limit, trips, is_constant):
    condition = f"go = compare(i, n), direction={direction}"
    body, before = _loop(
        "s8", condition, f"{COUNTING} k = s8[] constant({step}) j = add(i, k)", "1"
    )
    given = {"i": np.int8(first), "n": np.int8(limit)}
    if is_constant:
        body, given = f"i = s8[] constant({first}) n = s8[] constant({limit}) {body}", {}
    last, _, count = run(body, before, a=np.zeros(1, np.float32), **given)
    assert (count[0], last) == (trips, (first + step * trips + 128) % 256 - 128)


# a[i] += a[i - 1], with the old a[i] read after the update in the text, and JAX's test of the sign.
RUNNING_SUM = """one = s32[] constant(1)   zero = s32[] constant(0)   j = add(i, one)
    before = subtract(i, one)   wraps = compare(before, zero), direction=LT
    wrapped = add(before, n)   k = select(wraps, wrapped, before)
    x = dynamic-slice(a, k), dynamic_slice_sizes={1}
    y = dynamic-slice(a, i), dynamic_slice_sizes={1}
    z = add(x, y)   """
UPDATES = [
    "b = dynamic-update-slice(a, z, i)",
    """at = s32[1] reshape(i)
    b = scatter(a, at, z), update_window_dims={0}, inserted_window_dims={},
        scatter_dims_to_operand_dims={0}, index_vector_dim=0,
        to_apply={ p = f32[] parameter(0) q = f32[] parameter(1) }""",
    """flat = f32[1,1000] reshape(a)   cell = f32[1,1] reshape(z)
    new = dynamic-update-slice(flat, cell, zero, i)   b = f32[1000] reshape(new)""",
    """all = (f32[1000], f32[1], s32[]) tuple(a, z, i)   p = compare(z, z), direction=EQ
    go = pred[] reshape(p)
    b = f32[1000] conditional(go, all, a), false_computation={ a = f32[1000] parameter(0) },
        true_computation={ t = (f32[1000], f32[1], s32[]) parameter(0)
            a = get-tuple-element(t), index=0   z = get-tuple-element(t), index=1
            i = get-tuple-element(t), index=2   b = dynamic-update-slice(a, z, i) }""",
]


@pytest.mark.parametrize("update", UPDATES, ids=["slice", "scatter", "reshaped", "in a branch"])
def test_a_counted_loop_updates_in_place_without_clamping(update):
    body, before = _loop("s32", "go = compare(i, n), direction=LT", RUNNING_SUM + update)
    a = np.ones(1000, np.float32)
    function = nf.load_hlo(
        module(f"i = s32[] constant(1) n = s32[] constant(1000) {body}", before, a=a)
    )
    assert function(a)[2].tolist() == list(range(1, 1001)) and a.sum() == 1000
    (loop,) = (op for op in function.program().module.body.ops if op.opcode == "loop")
    assert loop.attrs["count"] == 999
    maps = [op.attrs.get("map", ()) for op in loop.regions[0].walk()]
    assert mentioned(tuple(maps)) == [loop.regions[0].params[0]] and "max" not in str(maps)
    assert function.compiler_ir(stage="loops").count("[1000]") <= 2  # The argument and the result.


def test_the_old_array_survives_an_update_in_place():
    body = """one = s32[] constant(1)   j = add(i, one)   ten = f32[1] constant({10})
        new = dynamic-update-slice(a, ten, i)   old = reverse(a), dimensions={0}
        b = add(new, old)"""
    text, before = _loop("s32", "go = compare(i, n), direction=LT", body, "5")
    a = np.arange(5, dtype=np.float32)
    result = run(text, before, i=np.int32(0), n=np.int32(3), a=a)[2]
    for i in range(3):
        a = np.where(np.arange(5) == i, 10, a) + a[::-1]
    assert result.tolist() == a.tolist()


def test_a_choice_out_of_range_takes_the_last_branch():
    arms = "".join(
        f"b{k} {{ p = () parameter(0) r = f32[2] constant({{{k}, 9}}) }}" for k in range(3)
    )
    body = "p = () tuple() y = f32[2] conditional(k, p, p, p), branch_computations={b0, b1, b2}"
    function = nf.load_hlo(module(body, arms, k=np.int32(0)))
    assert [function(k)[0] for k in (-1, 0, 1, 2, 3, 2**31 - 1)] == [2, 0, 1, 2, 2, 2]


def test_rounds_of_integer_arithmetic_are_unrolled():
    state = "(s32[], u32[64])"
    parts = f"s = {state} parameter(0) i = get-tuple-element(s), index=0"
    before = f"""more {{ {parts} n = s32[] constant(5) go = compare(i, n), direction=LT }}
        step {{ {parts} x = get-tuple-element(s), index=1 y = add(x, x)
            one = s32[] constant(1) j = add(i, one) r = {state} tuple(j, y) }}"""
    body = f"""i = s32[] constant(0)   s = {state} tuple(i, x)
        w = {state} while(s), condition=more, body=step"""
    x = np.arange(64, dtype=np.uint32)
    function = nf.load_hlo(module(body, before, x=x))
    assert function(x)[1].tolist() == (32 * x).tolist()
    assert "loop" not in function.program().module.body.opcodes
