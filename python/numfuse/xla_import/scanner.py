"""Reads the small parts of HLO text: words, shapes and the values of attributes."""

from __future__ import annotations

import re

from numfuse.xla_import.errors import HloError, Invalid, Source, quoted
from numfuse.xla_import.shapes import TYPES, ArrayShape, Layout, Shape, require_fits

# Of tuples, of brackets, and of computations that call each other.
MAX_DEPTH = 64

STRING = r'"(?:[^"\\]++|\\.)*+"'
NAME = r"%?+([^\W\d][\w.\-]*+)"
ARRAY_SHAPE = r"\w++\[[^\[\]]*+\](?:\{[\s0-9,]*+(?::[^{}]*+)?+\})?+"
_NOISE = re.compile(rf'{STRING}|(//[^\n]*+|/\*.*?\*/)|(/\*|")', re.DOTALL)
_SPACE = re.compile(r"\s*+")
_WORD = re.compile(r"[\w.%\-]++|\S")
_ARRAY_SHAPE = re.compile(rf"\s*+({ARRAY_SHAPE})")
_SHAPE_PARTS = re.compile(r"(\w+)\[(.*?)\](?:\{([^:]*)(:.*)?\})?", re.DOTALL)
_SIZES = re.compile(r"\s*+(?:[0-9]{1,30}\s*+(?:,\s*+[0-9]{1,30}\s*+)*+)?")
# A whole value, unless it has brackets within brackets.
_FLAT_VALUE = re.compile(
    rf'{STRING}|\{{(?:[^{{}}"]++|{STRING})*+\}}|[^\s,{{}}()\[\]"]++(?![(\[{{])', re.DOTALL
)
_BRACKET = re.compile(rf'{STRING}|[{{}}()\[\]"]', re.DOTALL)
_BARE = re.compile(r'[^\s,{}()\[\]"]*+')
_CLOSERS = {"{": "}", "(": ")", "[": "]"}


class Scanner:
    """A place in the text, in which comments have become spaces."""

    def __init__(self, source: Source) -> None:
        self.source, self.at = source, 0
        has_comments = "//" in source.text or "/*" in source.text
        self.text = _NOISE.sub(self._blank, source.text) if has_comments else source.text
        self._shapes: dict[str, Shape] = {}

    def _blank(self, match: re.Match[str]) -> str:
        if match[2]:
            what = "string" if match[2] == '"' else "comment"
            raise self.source.error(match.start(), f"the text ends inside this {what}")
        return re.sub(r"[^\n]", " ", match[1]) if match[1] else match[0]

    def peek(self) -> str:
        """Moves to the next character that is not a space, and gives it; empty at the end."""
        self.match(_SPACE)
        return self.text[self.at : self.at + 1]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def take(self, mark: str) -> bool:
        if found := self.peek() == mark[0] and self.text.startswith(mark, self.at):
            self.at += len(mark)
        return found

    def expect(self, mark: str, purpose: str) -> None:
        if not self.take(mark):
            raise self.unexpected(f"{mark!r} {purpose}")

    def need(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.unexpected(wanted)

    def unexpected(self, wanted: str) -> HloError:
        self.peek()
        if word := _WORD.match(self.text, self.at):
            return self.source.error(self.at, f"expected {wanted}, but found {quoted(word[0])}")
        end = len(self.text.rstrip())
        return self.source.error(end, f"expected {wanted}, but the text ends; is it truncated?")

    def at_shape(self) -> bool:
        return bool(_ARRAY_SHAPE.match(self.text, self.at)) or self.peek() == "("

    def shape(self, depth: int = 0) -> Shape:
        if found := self.match(_ARRAY_SHAPE):
            return self.array_shape(found[1], found.start(1))
        if not self.take("("):
            raise self.unexpected("a shape such as f32[2,3]")
        if depth >= MAX_DEPTH:
            raise self.source.error(self.at - 1, f"tuples are nested more than {MAX_DEPTH} deep")
        parts: list[Shape] = []
        while not self.take(")"):
            if parts:
                self.expect(",", "or ')' in a tuple's shape")
            parts.append(self.shape(depth + 1))
        return tuple(parts)

    def array_shape(self, text: str, offset: int) -> Shape:
        if text not in self._shapes:
            try:
                self._shapes[text] = _array_shape(text)
            except Invalid as error:
                raise self.source.error(offset, str(error)) from None
        return self._shapes[text]

    def value(self) -> str:
        """That of an attribute: a string, or words and brackets with no space between them."""
        start = self.at
        if not self.match(_FLAT_VALUE):
            self.match(_BARE)
            while self.text[self.at : self.at + 1] in _CLOSERS:
                if self.brackets()[0] == "{":
                    break
                self.match(_BARE)
        if self.at == start:
            raise self.unexpected("the attribute's value")
        return self.text[start : self.at]

    def brackets(self) -> str:
        """All from the bracket here to the one that closes it."""
        start, awaited = self.at, []
        for found in _BRACKET.finditer(self.text, start):
            mark, self.at = found[0], found.start()
            if mark in _CLOSERS:
                awaited.append(_CLOSERS[mark])
                if len(awaited) > MAX_DEPTH:
                    cause = f"brackets are nested more than {MAX_DEPTH} deep"
                    raise self.source.error(self.at, cause)
            elif mark == '"':
                raise self.source.error(self.at, "the text ends inside this string")
            elif mark[0] != '"':
                self.expect(awaited.pop(), "to close a bracket")
                if not awaited:
                    return self.text[start : self.at]
        self.at = len(self.text)
        raise self.unexpected(f"{awaited[-1]!r} to close a bracket")


def _array_shape(text: str) -> Shape:
    parts = _SHAPE_PARTS.fullmatch(text)
    assert parts
    name, sizes, order, tiling = parts.groups()
    if name == "token" and not sizes:
        return ()
    if name not in TYPES:
        raise Invalid(f"there is no element type {quoted(name)}")
    if "<=" in sizes or "?" in sizes:
        raise Invalid("dynamic sizes are not supported; export the program for fixed shapes")
    dims = _sizes(sizes)
    require_fits(TYPES[name].carrier, dims)
    if order is None:
        return ArrayShape(TYPES[name], dims)
    if sorted(_sizes(order)) != list(range(len(dims))):
        raise Invalid(f"the layout {quoted(order)} does not list each of {len(dims)} axes once")
    return ArrayShape(TYPES[name], dims, Layout(_sizes(order), "T(" in (tiling or "")))


def _sizes(text: str) -> tuple[int, ...]:
    if not _SIZES.fullmatch(text):
        raise Invalid(f"expected sizes that are not negative, but found {quoted(text)}")
    return tuple(map(int, re.findall("[0-9]+", text)))
