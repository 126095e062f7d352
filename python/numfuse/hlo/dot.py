"""Draws a module in Graphviz's DOT language."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from numfuse.hlo.ir import Module, Region, Value
from numfuse.hlo.printer import REGION_NAMES, Printer

# Characters of a label. Longer ones, which tables give, are cut.
_LABEL_LIMIT = 120
_COLORS = {
    **dict.fromkeys(("alloc", "view", "reinterpret", "load"), "lightblue"),
    **dict.fromkeys(("store", "scatter", "call"), "orange"),
    **dict.fromkeys(("loop", "cond", "errstate"), "palegreen"),
    "check": "pink",
}


def to_dot(module: Module) -> str:
    """One node for each op, with its text as the label, and one cluster for each region."""
    drawing = _Drawing()
    drawing.region(module.body, "main")
    lines = ["node [shape=box, style=filled, fontname=monospace];", *drawing.lines, *drawing.edges]
    return f"digraph {_quote(module.name)} {{\n" + "".join(f"  {x}\n" for x in lines) + "}\n"


class _Drawing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        self._printer = Printer()
        self._nodes: dict[Value, str] = {}
        self._numbers: Iterator[int] = itertools.count()

    def region(self, region: Region, name: str) -> str:
        """Draws the region, and gives the node of its results."""
        self.lines.append(f"subgraph cluster_{next(self._numbers)} {{ label={_quote(name)};")
        for param in region.params:
            label = f"{self._printer.name(param)}: {self._printer.type(param.declared)}"
            self._nodes[param] = self._node(label, "lightyellow", ())
        for op in region.ops:
            ends = list(map(self.region, op.regions, REGION_NAMES.get(op.opcode, ())))
            node = self._node(self._printer.op(op), _COLORS.get(op.opcode, "white"), op.inputs)
            self._nodes.update(dict.fromkeys(op.results, node))
            self.edges += (f"{end} -> {node} [style=dashed];" for end in ends)
        end = self._node("return", "lightyellow", region.results)
        self.lines.append("}")
        return end

    def _node(self, label: str, color: str, inputs: tuple[Value, ...]) -> str:
        node = f"n{next(self._numbers)}"
        label = label if len(label) <= _LABEL_LIMIT else label[:_LABEL_LIMIT] + "..."
        self.lines.append(f"{node} [label={_quote(label)}, fillcolor={color}];")
        self.edges += (f"{self._nodes[x]} -> {node};" for x in dict.fromkeys(inputs))
        return node


def _quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'
