"""Writes small XLA modules around NumPy arrays, and runs them."""

import numpy as np

import numfuse as nf
from numfuse.xla_import.shapes import TYPES, leaves

ADD = "add {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT r = f32[] add(a, b)\n}\n"


def shape(x):
    name = next(name for name, kind in TYPES.items() if kind.dtype == x.dtype)
    return f"{name}[{','.join(map(str, x.shape))}]"


def module(body, before="", **arguments):
    """The entry takes the arguments by their names, and then runs `body`."""
    lines = [f"{name} = {shape(x)} parameter({k})" for k, (name, x) in enumerate(arguments.items())]
    return "\n".join(["HloModule test", before, "ENTRY main {", *lines, body, "}"])


def run(body, before="", **arguments):
    """The results of compiled code, as a list."""
    function = nf.load_hlo(module(body, before, **arguments))
    results = leaves(function(*arguments.values()))
    assert function.stats().compiles == function.stats().compiled_calls == 1
    return results


def assert_results(cases, before="", tolerance=0, **arguments):
    """Runs each instruction, written without its name and shape, and compares with its array."""
    expected = [np.asarray(x) for x in cases.values()]
    shapes, names = list(map(shape, expected)), [f"r{k}" for k in range(len(cases))]
    lines = list(map("{} = {} {}".format, names, shapes, cases))
    lines.append(f"ROOT all = ({', '.join(shapes)}) tuple({', '.join(names)})")
    results = run("\n".join(lines), before, **arguments)
    for text, ours, theirs in zip(cases, results, expected, strict=True):
        assert ours.dtype == theirs.dtype and ours.shape == theirs.shape, text
        if theirs.dtype.kind in "biu":
            assert ours.tolist() == theirs.tolist(), text
        else:
            with np.errstate(all="ignore"):
                wide = [x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs)]
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, err_msg=text)
