"""Tells whether a run met an operation whose bits numfuse does not promise.

A sum may be added in any order, a complex product may use FMA, and which zero `max` returns depends
on NumPy's vectors. The program is run again with each of those under watch.
"""

import ast
import math

import numpy as np


def is_exact(case, call):
    """Whether every order of evaluation that is allowed gives the same bits."""
    audit = _Audit()
    tree = ast.fix_missing_locations(_Watch().visit(ast.parse(case.source)))
    namespace = {"np": np, "math": math, "audit": audit}
    exec(compile(tree, "<audit>", "exec"), namespace)
    with np.errstate(all="ignore"):
        try:
            namespace["case"](*case.arguments(call))
        except Exception:
            return audit.exact
    return audit.exact


class _Watch(ast.NodeTransformer):
    def _through(self, name, *args, keywords=()):
        function = ast.Attribute(ast.Name("audit", ast.Load()), name, ast.Load())
        return ast.Call(function, list(args), list(keywords))

    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = {ast.MatMult: "dot", ast.Mult: "multiply"}.get(type(node.op))
        return self._through(name, node.left, node.right) if name else node

    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", None)
        if name in ("sum", "mean", "max", "min"):
            method = ast.Constant(name)
            return self._through("reduce", method, node.func.value, keywords=node.keywords)
        return self._through("dot", *node.args) if name == "dot" else node


def _magnitudes(x):
    x = np.asarray(x).astype(complex)
    return np.abs(np.concatenate([x.real.ravel(), x.imag.ravel()]))


def _grain(sizes):
    """The greatest power of two that divides all these finite numbers."""
    fractions, exponents = np.frexp(sizes[sizes != 0])
    whole = (fractions * 2.0**53).astype(np.int64)
    return np.ldexp((whole & -whole).astype(float), exponents - 53).min(initial=2.0**200)


class _Audit:
    exact = True

    def _fits(self, bound, grain, dtype):
        info = np.finfo(dtype)
        self.exact &= bool(bound <= min(grain * 2.0 ** (info.nmant + 1), float(info.max)))
        self.exact &= bool(grain >= info.smallest_subnormal)

    def reduce(self, name, x, **options):
        result = getattr(x, name)(**options)
        if result.dtype.kind not in "fc":
            return result
        sizes = _magnitudes(x)
        if name in ("max", "min"):
            signs = np.signbit(np.asarray(x)[np.asarray(x) == 0])
            self.exact &= not (np.any(result == 0) and signs.any() and not signs.all())
            return result
        # Whether infinities meet before a NaN does decides the warning.
        self.exact &= not (np.isnan(sizes).any() and np.isinf(sizes).any())
        finite = sizes[np.isfinite(sizes)]
        self._fits(finite.sum(), _grain(finite), result.dtype)
        return result

    def _products(self, a, b, result, terms):
        left, right = _magnitudes(a), _magnitudes(b)
        if np.isfinite(left).all() and np.isfinite(right).all():
            bound = left.max(initial=0) * right.max(initial=0) * terms
            self._fits(bound, _grain(left) * _grain(right), np.result_type(result))
        else:
            self.exact = False

    def dot(self, a, b):
        result = a @ b
        if result.dtype.kind in "fc":
            self._products(a, b, result, a.shape[-1] * (1 + np.iscomplexobj(result)))
            # With one term, NumPy may multiply without adding to zero, which keeps a -0.0.
            self.exact &= a.shape[-1] != 1
        return result

    def multiply(self, a, b):
        result = a * b
        if np.iscomplexobj(result):
            self._products(a, b, result, 2)
        return result
