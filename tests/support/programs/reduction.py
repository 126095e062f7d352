"""Shrinks a failing case, by deleting statements and replacing expressions with their parts."""

import ast
import copy
import re
from dataclasses import replace


def reduce(case, still_fails):
    """A smaller case for which `still_fails` holds."""
    for simpler in (_fewer_calls, _fewer_statements, _plainer_settings, _smaller_expressions):
        position = 0
        while position < len(candidates := simpler(case)):
            candidate = candidates[position]()
            if candidate != case and _keeps_its_word(candidate) and still_fails(candidate):
                case = candidate
            else:
                position += 1
    return case


def _keeps_its_word(case):
    """If it says that all results are used, at least every variable is read."""
    names = [n for n in ast.walk(ast.parse(case.source)) if isinstance(n, ast.Name)]
    read = {n.id for n in names if isinstance(n.ctx, ast.Load)}
    return not case.all_used or all(n.id in read for n in names)


def _changes(case, changes):
    return [lambda change=change: replace(case, **change) for change in changes]


def _fewer_calls(case):
    calls = case.calls
    fewer = [calls[:k] + calls[k + 1 :] for k in reversed(range(len(calls)))]
    return _changes(case, [{"calls": kept} for kept in fewer if kept])


def _plainer_settings(case):
    fewer = [tuple(t for t in case.tunings if t != name) for name in case.tunings]
    changes = [{"tunings": tunings} for tunings in [(), *fewer] if case.tunings]
    return _changes(case, [*changes, {"isa": "AVX2"}, {"threads": 1}, {"llvm_level": 3}])


def _edits(case, options):
    """For each node, and each replacement that `options(node)` gives, a maker of that case."""
    tree = ast.parse(case.source)

    def edited(old, new):
        class Edit(ast.NodeTransformer):
            def visit(self, node):
                return new if node is target else self.generic_visit(node)

        memo = {}
        clone, target = copy.deepcopy(tree, memo), memo[id(old)]
        result = Edit().visit(clone)
        for node in ast.walk(result):
            if isinstance(getattr(node, "body", None), list):
                node.body = [s for s in node.body if not isinstance(s, ast.Pass)] or [ast.Pass()]
        return replace(case, source=ast.unparse(result) + "\n")

    return [lambda o=o, n=n: edited(o, n) for o in ast.walk(tree.body[0]) for n in options(o)]


def _fewer_statements(case):
    def options(node):
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
            items = node.value.elts
            fewer = (items[:k] + items[k + 1 :] for k in range(len(items)))
            return [ast.Return(ast.Tuple(kept, ast.Load())) for kept in fewer]
        if not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef | ast.Pass):
            return []
        if isinstance(node, ast.AugAssign) and re.match(r"[wi]\d+ \+= 1", ast.unparse(node)):
            return []  # Without its count, a `while` might never end.
        return [None, *filter(None, (getattr(node, arm, None) for arm in ("body", "orelse")))]

    # Backwards, so that a name's uses go before its definition.
    return _edits(case, options)[::-1]


def _smaller_expressions(case):
    def options(node):
        match node:
            case ast.BinOp(left, _, right):
                return [left, right]
            case ast.UnaryOp(_, operand) if not isinstance(operand, ast.Constant):
                return [operand]
            case ast.IfExp(_, body, otherwise):
                return [body, otherwise]
            case ast.BoolOp(_, values):
                return values[:1] if re.match(r"[wi]\d+ <", ast.unparse(node)) else values
            case ast.Call(ast.Attribute(ast.Name("np")) | ast.Name("abs" | "min" | "max"), args):
                return [arg for arg in args if not isinstance(arg, ast.Constant | ast.Tuple)]
        return []

    return _edits(case, options) + _fewer_statements(case)
