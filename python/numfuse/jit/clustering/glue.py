"""Generates the function that a site calls: it moves values between the driver and a cluster.

It has the user's file, line and globals, because NumPy's warnings are put down to its frame.
"""

from __future__ import annotations

import ast
import itertools
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeAlias

from numfuse.frontend.source import inner_codes
from numfuse.frontend.syntax import called_name
from numfuse.frontend.values import UNBOUND
from numfuse.jit.clustering import prints, trees
from numfuse.jit.clustering.outlining import Outline
from numfuse.jit.clustering.tracebacks import GLUE

Hook: TypeAlias = Callable[[Any, Any], int]  # Takes the driver's cells and stack.


def _warnings_may_raise() -> bool:
    for action, _, category, _, _ in warnings.filters:
        if action == "error" and issubclass(RuntimeWarning, category):
            return True
    return False


def make(outline: Outline, cluster: Any) -> Hook:
    """`cluster` gives None if it did not run compiled, and False if it is refused."""
    given = {
        "run": cluster,
        "UNBOUND": UNBOUND,
        "Missing": KeyError if outline.scope.is_script else ValueError,
        "is_passive": prints.is_passive,
        "warnings_may_raise": _warnings_may_raise,
        # The user's globals may hide any builtin.
        **{f.__name__: f for f in (type, list, Warning, MemoryError)},
    }
    body = "".join(f"\n  {line}" for line in _lines(outline))
    text = f"def make({', '.join(given)}):\n def glue(cells, stack):{body}\n return glue"
    tree, original = trees.placed(ast.parse(text), outline.lines[0]), outline.scope.code
    calls = (node for node in ast.walk(tree) if called_name(node) == "print")
    for call, each in zip(calls, itertools.cycle(outline.prints.values())):
        trees.placed(call, each.node.lineno)
    maker = next(inner_codes(trees.compiled(tree.body, original.co_filename)))
    glue: FunctionType = FunctionType(maker, outline.scope.namespace)(*given.values())
    glue.__code__ = glue.__code__.replace(co_name=original.co_name, co_qualname=GLUE)
    return glue


def _lines(outline: Outline) -> Iterator[str]:
    scope = outline.scope

    def home(name: str) -> str:
        if scope.is_script:
            return f"cells[{name!r}]"
        return f"cells[{scope.index[name]}].cell_contents"

    for k, name in enumerate((*outline.inputs, *outline.appended)):
        yield f"try: a{k} = {home(name)}"
        yield f"except Missing: a{k} = UNBOUND"
    lists = [f"a{len(outline.inputs) + k}" for k in range(len(outline.appended))]
    for k, items in enumerate(lists):
        repeated = "".join(f" or {items} is {other}" for other in lists[:k])
        yield f"if type({items}) is not list{repeated}: return 0"
    call = f"result = run({', '.join(f'a{k}' for k in range(len(outline.inputs)))})"
    if outline.prints:
        yield "if not is_passive(print): return run.did_not_run(False, cells, stack)"
    if outline.site.block.guarded or outline.prints:
        # A warning that raises would come only at the end, when it is too late for the handler.
        yield "if run.has_effects and warnings_may_raise(): return 0"
        yield f"try: {call}"
        yield "except (Warning, MemoryError):"
        yield " if run.has_effects: raise"
        yield " return 0"
    else:
        yield call
    yield "if not result: return run.did_not_run(result, cells, stack)"
    for code, names in outline.outputs.items():
        yield f"if result[0] == {code}:"
        for k, name in enumerate(names, 2):
            yield f" if result[{k}] is not UNBOUND: {home(name)} = result[{k}]"
            if name in outline.deleted:
                yield f" elif a{outline.inputs.index(name)} is not UNBOUND: del {home(name)}"
        for name in sorted(set(outline.assigned) - set(names)):
            yield f" {home(name)} = None"  # Nothing reads it, but its old value should be freed.
        for k, items in enumerate(lists, 2 + len(names)):
            yield f" {items} += result[{k}]"
        for k, each in enumerate(outline.prints.values(), 2 + len(names) + len(lists)):
            values = ", ".join(f"v{n}" for n in range(len(each.values)))
            yield f" if result[{k}] is not UNBOUND: [{values}] = result[{k}]; {each.call}"
        if code == trees.EXITS[ast.Return]:
            yield " stack.append(result[1])"
        yield f" return {code}"
