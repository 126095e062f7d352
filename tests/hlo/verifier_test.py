"""The verifier refuses each kind of broken module, and says where."""

import re
import textwrap
from dataclasses import replace

import pytest

from numfuse.hlo.parser import parse
from numfuse.hlo.verifier import InvalidModule, verify

HEAD = """\
def f(r: ref(f64[2, 3]), s: f64, n: i64, c: bool, h: f16):
    x = f64[2, 3].load(r)
    m = bool[2, 3].less(x, s)
"""
BROKEN = {
    "y = f64[3, 2].add(x, x)": "shapes differ, in `v7 = f64[3, 2].add(v5, v5)`",
    "y = f64[2, 3].add(x, n)": "expected float64, not int64",
    "y = f64[2, 3].add(x)": "expected 2 operands",
    "y = f64[2, 3].add(x, r)": "not a reference",
    "y = f64[2, 3].less(x, x)": "expected bool",
    "y = f64[2, 3].select(x, x, x)": "expected bool",
    "y = i64.sqrt(n)": "int64 is not accepted",
    "y = f16.add(h, h)": "float16 must be converted",
    "y = f32.bitcast(n)": "the widths differ",
    "y = f64.frobnicate(s)": "unknown opcode",
    "y = f64.ufunc(s, s, ufunc='numpy.exp')": "wrong arity",
    "y = f64[2].reindex(x, map=(d0,))": "one index for each axis",
    "y = f64[2].reindex(x)": "malformed",
    "y = i64.index(expr=s)": "expected int64",
    "y = f64.gather(x, n)": "one index for each axis",
    "y = f64[2].reduce(x, axes=(0,), combiner='add')": "shapes differ",
    "y = f64[2, 3].reduce(x, axes=(2,), combiner='add')": "bad axes",
    "y = f64.reduce(x, axes=(0, 1), combiner='divide')": "unknown combiner",
    "y = i64[2].arg_reduce(x, axis=1, combiner='add')": "unknown combiner",
    "y = f64[2, 3].matmul(x, x)": "shapes differ",
    "y = f64[n].compress(x, m, axis=1)": "shapes differ",
    "y = f64.load(s)": "expected a reference",
    "y = ref(f64[2], (1, 1)).alloc()": "each axis needs a stride",
    "store(r, s)": "shapes differ",
    "scatter(r, s, n, s, combiner=None)": "expected int64",
    "check(m, error=None, message='')": "shapes differ",
    "check(c, n, n, n, n, n, error=None, message='')": "too many details",
    "return x": "regions pass scalars and references",
    "cond(c)": "wrong regions",
    "def a(): return s\ndef b(): return n\ny = f64.cond(c, a, b)": "expected float64",
    "def a(i: i64, p: f64): return c\ny = f64.loop(s, a, count=2)": "expected 1 values, not 0",
    "def a(i: i64): return n\nloop(a, count=2)": "expected bool",
    "def a(): return r\ny = ref(f64[2, 3], (1, 2)).errstate(a, ignored=1)": "strides differ",
}


@pytest.mark.parametrize("text", BROKEN)
def test_a_broken_op_is_refused(text):
    with pytest.raises(InvalidModule, match=re.escape(BROKEN[text])):
        verify(parse(HEAD + textwrap.indent(text, "    ")))


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ((1, 0, 2, 3), "an operand is not in scope"),
        ((0, 1, 3, 2), "an index mentions a value that is not in scope"),
        ((0, 0, 1, 2, 3), "defined twice"),
        ((0, 1, 2), "a result is not in scope"),
    ],
)
def test_a_value_is_defined_once_and_before_it_is_used(order, message):
    module = parse(HEAD + "    k = i64.add(n, n)\n    y = i64.index(expr=k + 1)\n    return y")
    verify(module)
    body = replace(module.body, ops=tuple(module.body.ops[k] for k in order))
    with pytest.raises(InvalidModule, match=message):
        verify(replace(module, body=body))


def test_a_value_does_not_leak_from_its_region():
    module = parse(HEAD + "    def a():\n        y = f64.add(s, s)\n    errstate(a, ignored=1)")
    leaked = module.body.ops[-1].regions[0].ops[0].results
    with pytest.raises(InvalidModule, match="a result is not in scope"):
        verify(replace(module, body=replace(module.body, results=leaked)))
