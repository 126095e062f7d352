"""Bytecode as a graph of operations that is the same for Python 3.11 to 3.14."""

from __future__ import annotations

import dis
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

_SILENT = frozenset(
    "NOP RESUME PRECALL EXTENDED_ARG NOT_TAKEN TO_BOOL PUSH_NULL COPY_FREE_VARS END_FOR POP_ITER"
    " JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT".split()
)
_ALIASES = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_SMALL_INT": "LOAD_CONST", "LOAD_DEREF": "LOAD_FAST"}
_ENDS = ("RETURN_VALUE", "RAISE_VARARGS")


@dataclass(eq=False)
class Node:
    """`next` is the way on: for `BRANCH` true then false, for `FOR_ITER` body then exit."""

    name: str
    arg: Any
    line: int
    next: list[Node] = field(default_factory=list)


def _operations(i: dis.Instruction, code: CodeType) -> Iterator[tuple[str, Any]]:
    name = i.opname.replace("_BORROW", "").removesuffix("_CHECK")
    name = _ALIASES.get(name, name)
    if name.count("_FAST") == 2:
        yield from zip(
            (name[: name.index("FAST") + 4], name.partition("FAST_")[2]), i.argval, strict=True
        )
    elif name == "RETURN_CONST":
        yield from (("LOAD_CONST", i.argval), ("RETURN_VALUE", None))
    elif name in ("BINARY_SLICE", "STORE_SLICE"):
        yield from (("BUILD_SLICE", 2), (name.replace("SLICE", "SUBSCR"), None))
    elif name == "BINARY_OP":
        yield ("BINARY_SUBSCR", None) if i.argrepr == "[]" else (name, i.argrepr)
    elif name == "KW_NAMES":
        yield name, code.co_consts[i.arg or 0]
    elif name.startswith("POP_JUMP"):
        if name.endswith("NONE"):
            yield from (("LOAD_CONST", None), ("IS_OP", 0))
        yield "BRANCH", None
    elif name not in _SILENT:
        yield name, None if name == "FOR_ITER" else i.argval


def graph(code: CodeType) -> list[Node]:
    """The operations, with the entry first."""
    instructions = list(dis.get_instructions(code))
    places = {i.offset: k for k, i in enumerate(instructions)}
    chains = []
    for i in instructions:
        line = (i.positions and i.positions.lineno) or code.co_firstlineno
        chains.append([Node(name, arg, line) for name, arg in _operations(i, code)])

    def first(k: int) -> Node:
        for _ in instructions:
            if chains[k]:
                return chains[k][0]
            k = places[instructions[k].argval] if "JUMP" in instructions[k].opname else k + 1
        raise ValueError("an empty loop never ends")

    for k, (i, chain) in enumerate(zip(instructions, chains, strict=True)):
        for node, following in zip(chain, chain[1:], strict=False):
            node.next = [following]
        if not chain or chain[-1].name in _ENDS or k + 1 == len(instructions):
            continue
        last = chain[-1]
        last.next = [first(k + 1)]
        if last.name == "FOR_ITER":  # Python 3.13 alone drops the iterator with a plain POP_TOP.
            last.next.append(first(places[i.argval] + 2 * (sys.version_info[:2] == (3, 13))))
        elif last.name == "BRANCH":
            jumps_if_true = i.opname.endswith(("IF_TRUE", "IF_NONE"))
            last.next.insert(not jumps_if_true, first(places[i.argval]))
    return [node for chain in chains for node in chain]


def representatives(nodes: Sequence[Node]) -> dict[Node, Node]:
    """Maps each node to the first that behaves just as it does from there on."""
    labels: dict[Node, Hashable] = {node: (node.name, repr(node.arg)) for node in nodes}
    count = 0
    while True:
        firsts: dict[Hashable, Node] = {}
        classes = {node: firsts.setdefault(labels[node], node) for node in nodes}
        if len(firsts) == count:
            return classes
        count = len(firsts)
        labels = {node: (classes[node], *(classes[n] for n in node.next)) for node in nodes}


def same_code(a: CodeType, b: CodeType) -> bool:
    """Whether they run the same operations on every path, however their blocks are laid out."""
    pending, seen = [(graph(a)[0], graph(b)[0])], set()
    while pending:
        x, y = pair = pending.pop()
        if (x.name, repr(x.arg)) != (y.name, repr(y.arg)):
            return False
        if pair not in seen:
            seen.add(pair)
            pending += zip(x.next, y.next, strict=True)
    return True
