"""The loop IR as text, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape, Symbol
from numfuse.loops import cost, ir, nodes
from numfuse.loops.gpu import ir as gpu
from numfuse.loops.ir import Body, Program, Statement, View
from numfuse.loops.nodes import Buffer, Node

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<"}
_OPERATORS |= {"less_equal": "<=", "equal": "==", "not_equal": "!=", "bit_and": "&", "bit_or": "|"}


def to_text(program: Program) -> str:
    printer = _Printer()
    params = ", ".join(map(printer.declaration, program.params))
    lines = [f"def {program.module.name}({params}):", *printer.body(program.body)]
    lines.append(f"  return {', '.join(map(printer.name, program.results))}")
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        self.counts: Counter[str] = Counter()
        self.shared: dict[Node, str] = {}

    def name(self, thing: Buffer | Symbol | object) -> str:
        if thing not in self.names:
            prefix = {Buffer: "b", Symbol: "i"}.get(type(thing), "t")
            self.names[thing] = f"{prefix}{self.counts[prefix]}"
            self.counts[prefix] += 1
        return self.names[thing]

    def index(self, e: Index) -> str:
        return algebra.format_index(e, self.name)

    def indices(self, indices: Shape) -> str:
        return f"[{', '.join(map(self.index, indices))}]" if indices else ""

    def declaration(self, buffer: Buffer) -> str:
        return f"{self.name(buffer)}: {buffer.dtype}{self.indices(buffer.shape)}"

    def view(self, view: View) -> str:
        layout = (
            f"{self.index(view.offset)}, {self.indices(view.shape)}, {self.indices(view.strides)}"
        )
        return self.name(view.buffer) if view.whole else f"view({self.name(view.buffer)}, {layout})"

    def node(self, node: Node) -> str:
        if node in self.shared:
            return self.shared[node]
        if node.kind == "constant":
            return str(node.value)
        if node.kind == "index":
            return f"({self.index(node.detail)})"
        if node.kind == "load":
            return self.name(node.detail[0]) + self.indices(node.detail[1])
        args = list(map(self.node, node.args))
        if node.kind in _OPERATORS:
            return f"({args[0]} {_OPERATORS[node.kind]} {args[1]})"
        name = node.detail[0].__name__ if node.kind == "ufunc" else node.kind
        return f"{node.dtype if name == 'convert' else name}({', '.join(args)})"

    def body(self, body: Body) -> Iterator[str]:
        for statement in body:
            for line in (*self.common(statement), *self.statement(statement)):
                yield "  " + line

    def common(self, statement: Statement) -> Iterator[str]:
        """Names what a statement uses twice, so that the text stays as small as the expression."""
        self.shared = {}
        found = list(nodes.walk(cost.operands_in([statement])))
        uses = Counter(arg for node in found for arg in node.args)

        def define(node: Node) -> Iterator[str]:
            if node.args and node not in self.shared:
                for arg in node.args:
                    yield from define(arg)
                if uses[node] > 1:
                    text = self.node(node)
                    self.shared[node] = self.name(object())
                    yield f"{self.shared[node]} = {text}"

        for root in statement.operands():
            yield from define(root)

    def statement(self, s: Statement) -> list[str]:
        match s:
            case ir.Store(buffer, index, value, combiner):
                sign = f"{_OPERATORS.get(combiner, combiner)}=" if combiner else "="
                return [f"{self.name(buffer)}{self.indices(index)} {sign} {self.node(value)}"]
            case ir.Let(symbol, value):
                return [f"{self.name(symbol)} = {self.node(value)}"]
            case ir.Alloc(buffer):
                return [self.declaration(buffer)]
            case ir.Reinterpret(buffer, source, offset):
                origin = f"{self.view(source)}, {self.index(offset)}"
                return [f"{self.declaration(buffer)} = reinterpret({origin})"]
            case ir.Put(mailbox, view):
                return [f"put({self.name(mailbox)}, {self.view(view)})"]
            case ir.Take(buffer, mailbox):
                return [f"{self.declaration(buffer)} = take({self.name(mailbox)})"]
            case ir.Check(ok, _, op):
                return [f"check({self.node(ok)}, {op.attrs['message']!r})"]
            case ir.Call(routine, views, _, status):
                return [f"{self.name(status)} = {routine.name}({', '.join(map(self.view, views))})"]
            case ir.Continue(condition, optional):
                return [f"if not {self.node(condition)}: break" + "  # or go on" * optional]
            case ir.Errstate(ignored, body):
                return [f"with ignoring({ignored}):", *self.body(body)]
            case ir.If(condition, then, otherwise):
                lines = [f"if {self.node(condition)}:", *self.body(then)]
                return [*lines, "else:", *self.body(otherwise)] if otherwise else lines
            case gpu.Closed(body):
                shared = [f"  shared {self.declaration(b)}" for b in getattr(s, "shared", ())]
                return [s.heading(self.index), *shared, *self.body(body)]
            case gpu.Barrier():
                return ["barrier()"]
            case gpu.Shuffle(target, source, distance):
                return [f"{self.name(target)} = shuffle_down({self.name(source)}, {distance})"]
        assert isinstance(s, ir.For)
        trips = "count()" if s.extent is None else f"range({self.index(s.extent)})"
        notes = ["threads"] * s.threaded + [f"{s.lanes} lanes"] * (s.lanes > 1)
        notes += [f"tested {s.scan} at a time"] * bool(s.scan)
        notes += ["in pieces"] * bool(s.piece) + ["in order"] * (not s.independent)
        comment = f"  # {', '.join(notes)}" if notes else ""
        return [f"for {self.name(s.var)} in {trips}:{comment}", *self.body(s.body)]
