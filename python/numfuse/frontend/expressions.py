"""Traces expressions."""

from __future__ import annotations

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from types import GeneratorType, ModuleType
from typing import Any

from numfuse import originals
from numfuse.frontend import (
    choices,
    containers,
    dicts,
    iteration,
    library,
    objects,
    operators,
    prelude_containers,
)
from numfuse.frontend.bridge import contents, evaluate, usable
from numfuse.frontend.errors import Reported
from numfuse.frontend.machine import Machine
from numfuse.frontend.operators import as_bool, negated, truth
from numfuse.frontend.regions import Tree
from numfuse.frontend.syntax import Function, assigned
from numfuse.frontend.values import (
    DICTS,
    UNBOUND,
    Cell,
    Choice,
    Closure,
    Items,
    Lost,
    Outside,
    Run,
    Scope,
    Stream,
    is_plain,
    type_of,
)
from numfuse.hlo.ir import Frame, Location, Value
from numfuse.ops.tracing import AlwaysRaises, Unsupported

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod",
    ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and",
    ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip


def operator_of(op: ast.AST, prefix: str = "") -> Any:
    return getattr(operator, f"__{prefix}{_OPERATORS[type(op)]}__")


class Expressions:
    """Evaluates in one scope. `callers` is where the function was called from."""

    def __init__(self, m: Machine, scope: Scope, name: str, callers: Location) -> None:
        self.m, self.scope, self.name, self.callers = m, scope, name, callers

    def at(self, node: Any) -> None:
        function = self.scope.function
        own = Frame(function.obj.__code__.co_filename, node.lineno, self.name)
        self.m.builder.location = (*self.callers, own) if function.register >= 0 else self.callers

    def note_loop(self) -> None:
        function = self.scope.function
        self.m.has_own_loop |= function.register >= 0 and function.obj.__module__ != "random"

    def value(self, node: ast.expr) -> Any:
        self.m.budget.spend()
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            self.at(node)
            raise Unsupported(f"this kind of expression ({type(node).__name__}) does not compile")
        return usable(method(node))

    def condition(self, node: ast.expr) -> Value | bool:
        """The truth of an expression, which spares `and` and `or` from merging their operands."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return negated(self.condition(node.operand))
        if isinstance(node, ast.BoolOp):
            steps = [lambda part=part: as_bool(self.condition(part)) for part in node.values]
            return truth(self.m, self._short_circuit(steps, isinstance(node.op, ast.And)))
        value = self.value(node)
        self.at(node)
        return truth(self.m, value)

    # Variables.

    def cell(self, name: str) -> Cell | None:
        scope: Scope | None = self.scope
        while scope and name not in scope.global_names:
            if name in scope.cells:
                return scope.cells[name]
            scope = scope.parent
        return None

    def _name(self, node: ast.Name) -> Any:
        m, name, function = self.m, node.id, self.scope.function
        cell = self.cell(name)
        if "peeks" in vars(node):  # There is no cell for a name that only `match` binds.
            return m.state[cell] if cell else UNBOUND
        if cell is None:
            self.at(node)
            if function.register < 0:
                names = function.obj.__globals__
                return names[name] if name in names else getattr(builtins, name)
            free = name in function.obj.__code__.co_freevars and name not in self.scope.global_names
            return m.reader.value((m.reader.cell if free else m.reader.global_name)(function, name))
        value = m.state.get(cell, Lost(f"'{name}' is read by a closure that outlived its value"))
        if value is UNBOUND or isinstance(value, Choice | Lost):
            self.at(node)
            value = self._bound(cell, value)
        return value

    def _bound(self, cell: Cell, value: Any) -> Any:
        kind, error = (
            ("local", UnboundLocalError) if cell.name in self.scope.cells else ("free", NameError)
        )
        message = (
            f"cannot access {kind} variable '{cell.name}' where it is not associated with a value"
        )
        if value is UNBOUND:
            raise AlwaysRaises(error(message))
        if isinstance(value, Choice) and any(v is UNBOUND for v in value.options.values()):
            self.m.builder.check(choices.holds(value, lambda v: v is not UNBOUND), error, message)
            return value.only(lambda k, option: option is not UNBOUND)
        return value

    def bind(self, name: str, value: Any) -> None:
        cell = self.cell(name)
        if cell is None:
            raise Unsupported(f"assigning to '{name}', outside the function, does not compile")
        self.m.state[cell] = value

    def assign(self, target: ast.expr, value: Any) -> None:
        m = self.m
        match target:
            case ast.Name(id=name):
                self.bind(name, value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for part, item in zip(targets, self._unpacked(targets, value), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript():
                owner, key = self.value(target.value), self.value(target.slice)
                self.at(target)
                containers.set_item(m, owner, key, value)
            case ast.Attribute():
                objects.set_attribute(m, self.value(target.value), target.attr, value)

    def _unpacked(self, targets: list[ast.expr], value: Any) -> Sequence[Any]:
        star = next((k for k, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
        if star is None:
            return iteration.elements(self.m, value, len(targets))
        items = iteration.elements(self.m, value)
        end = len(items) - (len(targets) - star - 1)
        if end < star:
            counts = f"expected at least {len(targets) - 1}, got {len(items)}"
            raise AlwaysRaises(ValueError(f"not enough values to unpack ({counts})"))
        return [*items[:star], self.m.new(list, Items(tuple(items[star:end]))), *items[end:]]

    def _namedexpr(self, node: ast.NamedExpr) -> Any:
        value = self.value(node.value)
        self.bind(node.target.id, value)
        return value

    # Operators.

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _binop(self, node: ast.BinOp) -> Any:
        chain = [node]  # Generated code has sums of more terms than Python's stack has frames.
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        left = self.value(chain[-1].left)
        self.m.budget.spend(len(chain) - 1)
        for link in reversed(chain):
            right = self.value(link.right)
            self.at(link)
            left = usable(operators.binary(self.m, operator_of(link.op), left, right))
        return left

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return as_bool(self.condition(node))
        operand = self.value(node.operand)
        self.at(node)
        return operators.unary(self.m, operator_of(node.op), operand)

    def _boolop(self, node: ast.BoolOp) -> Any:
        steps = [lambda part=part: self.value(part) for part in node.values]
        return self._short_circuit(steps, isinstance(node.op, ast.And))

    def _short_circuit(self, steps: Sequence[Callable[[], Any]], is_and: bool) -> Any:
        first = steps[0]()
        if len(steps) == 1:
            return first
        decided = (not is_and) if type_of(first) is bool else first
        if isinstance(first, Choice) and not is_and:
            decided = first.only(lambda k, option: option is not None)
        arms = (lambda: self._short_circuit(steps[1:], is_and)), (lambda: decided)
        return self.m.choose(truth(self.m, first), *arms[:: 1 if is_and else -1])

    def _compare(self, node: ast.Compare) -> Any:
        operands = [self.value(node.left)]

        def link(k: int) -> Any:
            right = node.comparators[k]
            if isinstance(right, ast.Set) and isinstance(node.ops[k], ast.In | ast.NotIn):
                right = ast.Tuple(right.elts, ast.Load())
            operands[k + 1 :] = [self.value(right)]
            self.at(node)
            return self._comparison(node.ops[k], operands[k], operands[k + 1])

        return self._short_circuit([lambda k=k: link(k) for k in range(len(node.ops))], True)

    def _comparison(self, op: ast.cmpop, x: Any, y: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            holds = operators.identical(self.m, x, y)
        elif isinstance(op, ast.In | ast.NotIn):
            holds = operators.contains(self.m, y, x)
        else:
            return operators.binary(self.m, operator_of(op), x, y)
        return as_bool(negated(holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds)

    def _ifexp(self, node: ast.IfExp) -> Any:
        arms = (lambda: self.value(node.body)), (lambda: self.value(node.orelse))
        return self.m.choose(self.condition(node.test), *arms)

    def _attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        self.at(node)
        if self.scope.function.register < 0 and isinstance(owner, ModuleType):  # In the prelude.
            return objects.constant(self.m, originals.member(owner, node.attr))
        return library.attribute(self.m, owner, node.attr)

    def _subscript(self, node: ast.Subscript) -> Any:
        owner, key = self.value(node.value), self.value(node.slice)
        self.at(node)
        return containers.get_item(self.m, owner, key)

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _call(self, node: ast.Call) -> Any:
        function = self.value(node.func)
        try:
            args, kwargs = self._arguments(node)
        except (Unsupported, Reported) as error:
            # The callee may have problems of its own, which say more.
            if library.is_foreign(function):
                self.at(node)
                self.m.call(function, (), {})
            elif isinstance(error, Reported) and isinstance(function, Outside | Closure):
                self.at(node)
                self._call_with_lost_arguments(function, node)
            raise
        if function is super:
            return self._super(*args)
        self.at(node)
        return self.m.call(function, args, kwargs)

    def _call_with_lost_arguments(self, function: Any, node: ast.Call) -> None:
        if not any(isinstance(a, ast.Starred) for a in node.args):
            if all(keyword.arg for keyword in node.keywords):
                named = {keyword.arg: Lost() for keyword in node.keywords}
                self.m.call(function, [Lost()] * len(node.args), named)

    def _arguments(self, node: ast.Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args = self._spread(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            more = {keyword.arg: value} if keyword.arg else self._mapping(value)
            if kwargs.keys() & more.keys() or not all(type(key) is str for key in more):
                raise Unsupported("the keywords of this call are repeated, or are not strings")
            kwargs |= more
        return args, kwargs

    def _super(self, cls: Any = None, instance: Any = None) -> objects.Super:
        if cls is None:
            function, reader = self.scope.function, self.m.reader
            code = function.obj.__code__
            if self.scope.parent or "__class__" not in code.co_freevars or not code.co_argcount:
                raise Unsupported("super() compiles only directly in a method")
            cls = reader.value(reader.cell(function, "__class__"))
            instance = usable(self.m.state[self.scope.cells[code.co_varnames[0]]])
        return objects.Super(cls, instance)

    # Displays.

    def _spread(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += iteration.elements(self.m, self.value(node.value))
            else:
                values.append(self.value(node))
        return tuple(values)

    def _mapping(self, value: Any) -> dict[Any, Any]:
        if type_of(value) not in DICTS:
            raise Unsupported("`**` compiles only for a dict")
        return dict(contents(self.m, value))

    def _tuple(self, node: ast.Tuple) -> Any:
        return self._spread(node.elts)

    def _list(self, node: ast.List) -> Any:
        values = self._spread(node.elts)
        return self.m.new(list, Items(values))

    def _set(self, node: ast.Set) -> Any:
        return self.m.call(prelude_containers.Set, (self._spread(node.elts),), {})

    def _dict(self, node: ast.Dict) -> Any:
        pairs: list[tuple[Any, Any]] = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                pairs += self._mapping(self.value(value)).items()
            else:
                pairs.append((self.value(key), self.value(value)))
        self.at(node)
        return dicts.make_dict(self.m, tuple(pairs))

    def _joinedstr(self, node: ast.JoinedStr) -> str:
        return "".join(self.value(part) for part in node.values)

    def _formattedvalue(self, node: ast.FormattedValue) -> Any:
        return self.formatted(node, self.value(node.value))

    def formatted(self, node: ast.FormattedValue, value: Any) -> Any:
        if not is_plain(value):
            raise Unsupported("a string made from run-time values does not compile")
        convert = {"r": repr, "s": str, "a": ascii}.get(chr(max(node.conversion, 0)), lambda v: v)
        spec = self.value(node.format_spec) if node.format_spec else ""
        return evaluate(self.m, format, convert(value), spec)

    def _lambda(self, node: Function) -> Closure:
        signature = node.args
        positional = [a.arg for a in (*signature.posonlyargs, *signature.args)]
        names = positional[len(positional) - len(signature.defaults) :]
        names += [a.arg for a in signature.kwonlyargs]
        pairs = zip(names, (*signature.defaults, *signature.kw_defaults), strict=True)
        return Closure(node, self.scope, {name: self.value(d) for name, d in pairs if d})

    # Comprehensions.

    def _stream(self, clauses: list[ast.comprehension], element: ast.expr) -> Stream:
        m = self.m
        outermost = iteration.source_of(m, self.value(clauses[0].iter))

        def drive(body: Callable[[Any], Tree]) -> Tree:
            cells = {name: Cell(name) for name in assigned(*(c.target for c in clauses))}
            scope = Scope(cells, self.scope, self.scope.function)
            inner = Expressions(m, scope, self.name, self.callers)
            return inner._clause(clauses, outermost, lambda: body(inner.value(element)))

        return Stream(drive)

    def _clause(
        self, clauses: list[ast.comprehension], source: Run | Stream, body: Callable[[], Tree]
    ) -> Tree:
        m, (clause, *others) = self.m, clauses

        def tests(remaining: list[ast.expr]) -> Tree:
            if remaining:
                return m.fork(self.condition(remaining[0]), lambda: tests(remaining[1:]), m.here)
            if others:
                return self._clause(
                    others, iteration.source_of(m, self.value(others[0].iter)), body
                )
            return body()

        def trip(item: Any) -> Tree:
            self.assign(clause.target, item)
            return tests(clause.ifs)

        for name in assigned(clause.target):
            m.state.pop(self.scope.cells[name], None)
        self.at(clause.iter)
        self.note_loop()
        return iteration.each(m, source, trip, clause, eager=True)

    def _generatorexp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Any:
        return iteration.iterator(self.m, self._stream(node.generators, node.elt), GeneratorType)

    def _listcomp(self, node: ast.ListComp) -> Any:
        return iteration.collect(self.m, self._generatorexp(node))

    def _dictcomp(self, node: ast.DictComp) -> Any:
        pairs = self._stream(node.generators, ast.Tuple([node.key, node.value], ast.Load()))
        self.at(node)
        return dicts.make_dict(self.m, iteration.iterator(self.m, pairs))

    def _setcomp(self, node: ast.SetComp) -> Any:
        return self.m.call(prelude_containers.Set, (self._generatorexp(node),), {})
