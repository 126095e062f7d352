"""Writes LLVM IR as text, with scalars and vectors as Python values that have operators.

Floating-point operations use LLVM's constrained intrinsics, so LLVM never speculates, contracts
or reorders them in a way that raises a flag that the written code would not. Comparisons are
quiet.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from numfuse.backends import x86

_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}
_ROUNDING, _EXCEPTIONS = 'metadata !"round.tonearest"', 'metadata !"fpexcept.maytrap"'
_STRICT = 'metadata !"fpexcept.strict"'
# Constrained operations that take no rounding mode.
_EXACT = {"fcmp", "fpext", "fptosi", "fptoui", "floor", "ceil", "trunc", "roundeven"}
FLOAT_INSTRUCTIONS = {"fadd", "fsub", "fmul", "fdiv"}


class Type(NamedTuple):
    """`element` is LLVM's name for a scalar type. One lane is a scalar, not a vector."""

    element: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """The type as it appears in the name of an intrinsic."""
        name = f"f{self.bits}" if self.is_float else self.element.replace("ptr", "p0")
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)


I1, I32, I64, PTR, VOID = Type("i1"), Type("i32"), Type("i64"), Type("ptr"), Type("void")


@dataclass(frozen=True)
class Target:
    """What the code may use."""

    vector_bits: int
    fma: bool
    isa: str  # "SSE4_2", "AVX2", "AVX512", "GENERIC" or "PTX".
    fast_math: bool = False


Operand: TypeAlias = "Value | int | float"


class Value:
    """An LLVM value. Python numbers and scalars that meet it take its type and its lanes.

    Integer operators are the signed ones. `==` and `!=` are the methods `eq` and `ne`.
    """

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function, self.type, self.name = function, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Operand) -> Value:
        if isinstance(other, Value):
            return other.splat(self.type.lanes)
        return self.function.constant(self.type, other)

    def splat(self, lanes: int) -> Value:
        if self.type.lanes >= lanes:
            return self
        f, wide = self.function, Type(self.type.element, lanes)
        if self.name[0] not in "%@":
            return Value(f, wide, f"splat ({self})")
        return f.broadcast(self, wide)

    def _pair(self, other: Operand) -> tuple[Value, Value]:
        b = self.like(other)
        return self.splat(b.type.lanes), b

    def binary(self, opcode: str, other: Operand) -> Value:
        """An integer instruction such as `lshr` or `udiv`."""
        a, b = self._pair(other)
        return self.function.emit(a.type, f"{opcode} {a}, {b.name}")

    def _arithmetic(self, opcode: str, other: Operand) -> Value:
        if self.type.is_float:
            return self.function.float_op("f" + opcode, *self._pair(other))
        return self.binary(opcode, other)

    def compare(self, ordered: str, integer: str, other: Operand) -> Value:
        """Compares with the floating-point or the integer predicate, as the type demands."""
        a, b = self._pair(other)
        if a.type.is_float:
            if a.has_wide_masks:
                return x86.compare_by_register(ordered, a, b)
            if a.type.lanes * a.type.bits > a.function.module.target.vector_bits:
                # LLVM may loop for ever when it has to split a constrained comparison itself.
                half = a.type.lanes // 2
                parts = (range(start, start + half) for start in (0, half))
                low, high = (a.shuffle(k).compare(ordered, "", b.shuffle(k)) for k in parts)
                return low.followed_by(high)
            return self.function.float_op("fcmp", a, b, result=a.type.of("i1"), predicate=ordered)
        return self.function.emit(a.type.of("i1"), f"icmp {integer} {a}, {b.name}")

    @property
    def has_wide_masks(self) -> bool:
        """Whether conditions about this vector fill whole vector registers."""
        target = self.function.module.target
        fills = self.type.lanes * self.type.bits >= target.vector_bits
        return fills and target.isa in ("SSE4_2", "AVX2")

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._arithmetic("div", other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    __radd__, __rmul__ = __add__, __mul__

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __abs__(self) -> Value:
        if self.type.is_float:
            return self.function.intrinsic("fabs", self)
        return self.function.intrinsic("abs", self, extra="i1 false")

    def __lt__(self, other: Operand) -> Value:
        return self.compare("olt", "slt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("ole", "sle", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("ogt", "sgt", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("oge", "sge", other)

    def eq(self, other: Operand) -> Value:
        return self.compare("oeq", "eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("une", "ne", other)

    def select(self, yes: Operand, no: Operand) -> Value:
        """`yes` where this condition holds, else `no`. One of them must be a `Value`."""
        model = max((x for x in (yes, no) if isinstance(x, Value)), key=lambda x: x.type.lanes)
        model = model.splat(self.type.lanes)
        return self.function.emit(model.type, f"select {self}, {model.like(yes)}, {model.like(no)}")

    def cast(self, opcode: str, element: str) -> Value:
        """A conversion of each lane, such as `bitcast`, `sext`, `fpext` or `sitofp`."""
        result = self.type.of(element)
        if result == self.type:
            return self
        if "fp" in opcode:
            return self.function.float_op(opcode, self, result=result)
        return self.function.emit(result, f"{opcode} {self} to {result}")

    def lane(self, k: Value | int) -> Value:
        if self.type.lanes == 1:
            return self
        position = k if isinstance(k, Value) else f"i64 {k}"
        return self.function.emit(Type(self.type.element), f"extractelement {self}, {position}")

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes numbered `picks`, counting through this vector and then `other`."""
        if len(picks) == 1 and other is None:
            return self.lane(picks[0])
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {k}' for k in picks)}>"
        text = f"shufflevector {self}, {other or f'{self.type} poison'}, {mask}"
        return self.function.emit(Type(self.type.element, len(picks)), text)

    def followed_by(self, *others: Value) -> Value:
        """One vector with the lanes of all these, whose number must be a power of two."""
        parts = [self, *others]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [a.shuffle(range(2 * a.type.lanes), b) for a, b in pairs]
        return parts[0]

    def as_bits(self) -> Value:
        """This condition as one integer, with a bit for each lane."""
        word = Type(f"i{self.type.lanes}")
        return self.function.emit(word, f"bitcast {self} to {word}")

    def as_mask(self, element: str) -> Value:
        """This condition as 32-bit or 64-bit integers with all bits set where it holds."""
        # LLVM would turn the mask back into a condition, and pack that into bytes.
        return self.cast("sext", element).opaque()

    def opaque(self) -> Value:
        """The same vector, at no cost, but hidden from rewrites that suit only mask registers."""
        if not self.has_wide_masks or self.type.bits < 32:
            return self
        floats = self.cast("bitcast", "float" if self.type.bits == 32 else "double")
        return self.function.intrinsic("arithmetic.fence", floats).cast(
            "bitcast", self.type.element
        )

    def any(self) -> Value:
        """Whether this condition holds in some lane."""
        if self.type.lanes == 1:
            return self
        return self.function.call(f"llvm.vector.reduce.or.{self.type.suffix}", I1, self)


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}  # By name: external functions, and globals.

    def function(
        self,
        name: str,
        result: Type,
        params: Sequence[Type],
        attributes: str = "",
        public: bool = False,
    ) -> Function:
        self.functions[name] = Function(self, name, result, params, attributes, public)
        return self.functions[name]

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions.values())])


class Function:
    """A function being written. Mutable variables are stack slots, which LLVM promotes."""

    def __init__(
        self,
        module: Module,
        name: str,
        result: Type,
        params: Sequence[Type],
        attributes: str,
        public: bool,
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self.params = [Value(self, t, f"%p{k}") for k, t in enumerate(params)]
        self.fast_math = module.target.fast_math
        linkage = "" if public else "internal "
        self.header = f'define {linkage}{result} @"{name}"({", ".join(map(str, self.params))})'
        self._attributes = attributes
        self._slots: list[str] = []
        self._sizes: dict[Value, int] = {}
        self._spare: list[Value] = []
        self._lines: list[str] = [""]
        self._homes: dict[str, int] = {}  # The line that defines each value.
        self._broadcasts: dict[tuple[str, Type], Value] = {}
        self._serial = 0
        self.block = ""  # The label of the block that is being written.

    def __str__(self) -> str:
        width = self.module.target.vector_bits
        attributes = f'strictfp nounwind {self._attributes} "min-legal-vector-width"="{width}"'
        return "\n".join([f"{self.header} {attributes} {{", *self._slots, *self._lines, "}"])

    def fresh(self, prefix: str) -> str:
        self._serial += 1
        return f"{prefix}{self._serial}"

    def line(self, text: str) -> None:
        self._lines.append("  " + text)

    def emit(self, type: Type, instruction: str) -> Value:
        name = self.fresh("%v")
        self._homes[name] = len(self._lines)
        self._lines.append(f"  {name} = {instruction}")
        return Value(self, type, name)

    def broadcast(self, scalar: Value, wide: Type) -> Value:
        """Placed where the scalar is defined, since LLVM often leaves it inside a loop."""
        key = scalar.name, wide
        if key not in self._broadcasts:
            one, name, home = self.fresh("%v"), self.fresh("%v"), self._homes.get(scalar.name, 0)
            picks = f"<{wide.lanes} x i32> zeroinitializer"
            self._lines[home] += (
                f"\n  {one} = insertelement {wide} poison, {scalar}, i64 0"
                f"\n  {name} = shufflevector {wide} {one}, {wide} poison, {picks}"
            )
            self._broadcasts[key] = Value(self, wide, name)
        return self._broadcasts[key]

    def constant(self, type: Type, number: int | float) -> Value:
        if type.element == "half":
            text = f"0xH{struct.pack('>e', number).hex()}"
        elif type.is_float:
            if type.element == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            text = f"0x{struct.pack('>d', number).hex()}"
        else:
            half = 1 << (type.bits - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return Value(self, Type(type.element), text).splat(type.lanes)

    def call(self, name: str, result: Type, *args: Value | str) -> Value:
        """Calls a function of this module or an external one. A `str` is a typed operand."""
        if name not in self.module.functions and name not in self.module.declarations:
            types = (str(a.type) if isinstance(a, Value) else a.split()[0] for a in args)
            self.module.declarations[name] = f'declare {result} @"{name}"({", ".join(types)})'
        text = f'call {result} @"{name}"({", ".join(map(str, args))}) strictfp'
        if result == VOID:
            self.line(text)
            return Value(self, VOID, "")
        return self.emit(result, text)

    def intrinsic(self, name: str, *args: Value, extra: str | None = None) -> Value:
        """An intrinsic that raises no flag and is overloaded on one type, such as `smax`."""
        lanes = max(a.type.lanes for a in args)
        wide = [a.splat(lanes) for a in args]
        full_name = f"llvm.{name}.{wide[0].type.suffix}"
        return self.call(full_name, wide[0].type, *wide, *([extra] if extra else []))

    def float_op(
        self, name: str, *args: Value, result: Type | None = None, predicate: str | None = None
    ) -> Value:
        """A floating-point operation by its LLVM name: `fadd`, `sqrt`, `fma`, `floor`, ..."""
        source = args[0].type
        if self.fast_math and name in FLOAT_INSTRUCTIONS:
            return self.emit(source, f"{name} reassoc contract {args[0]}, {args[1].name}")
        converts = result is not None and name != "fcmp"
        suffix = f"{result.suffix}.{source.suffix}" if result and converts else source.suffix
        metadata = [f'metadata !"{predicate}"'] if predicate else []
        # LLVM would otherwise fold an operation on constants, and lose its flag.
        exceptions = _EXCEPTIONS if any(a.name.startswith("%") for a in args) else _STRICT
        metadata += [exceptions] if name in _EXACT else [_ROUNDING, exceptions]
        full_name = f"llvm.experimental.constrained.{name}.{suffix}"
        return self.call(full_name, result or source, *args, *metadata)

    def multiply_add(self, a: Value, b: Operand, c: Operand) -> Value:
        """`a * b + c`, rounded once if the target has FMA and twice if not."""
        if not self.module.target.fma:
            return a * b + c
        a = a.splat(max(x.type.lanes for x in (a, b, c) if isinstance(x, Value)))
        return self.float_op("fma", a, a.like(b), a.like(c))

    def slot(self, type: Type | str, count: int = 1, align: int = 64) -> Value:
        name = self.fresh("%s")
        kind = type if count == 1 else f"[{count} x {type}]"
        self._slots.append(f"  {name} = alloca {kind}, align {align}")
        return Value(self, PTR, name)

    def borrow(self, size: int) -> Value:
        """Stack memory that others may use again after `give_back`, so that frames stay small."""
        size = 1 << (size - 1).bit_length()
        spare = next((slot for slot in self._spare if self._sizes[slot] == size), None)
        if spare:
            self._spare.remove(spare)
            return spare
        slot = self.slot("i8", size)
        self._sizes[slot] = size
        return slot

    def give_back(self, *slots: Value) -> None:
        self._spare += slots

    def offset(self, pointer: Value, element: str, count: Value | int) -> Value:
        """The address `count` elements on. A vector of counts gives a vector of addresses."""
        steps = count if isinstance(count, Value) else self.constant(I64, count)
        lanes = max(steps.type.lanes, pointer.type.lanes)
        return self.emit(Type("ptr", lanes), f"getelementptr {element}, {pointer}, {steps}")

    def load(self, type: Type, pointer: Value, suffix: str = "") -> Value:
        return self.emit(type, f"load {type}, {pointer}, align {max(type.bits // 8, 1)}{suffix}")

    def store(self, value: Value, pointer: Value, suffix: str = "") -> None:
        self.line(f"store {value}, {pointer}, align {max(value.type.bits // 8, 1)}{suffix}")

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}")

    def fork(self, condition: Value, yes: str, no: str, likely: bool | None = None) -> None:
        weights = {True: "i32 2000, i32 1", False: "i32 1, i32 2000"}
        hint = "" if likely is None else f', !prof !{{!"branch_weights", {weights[likely]}}}'
        self.line(f"br {condition}, label %{yes}, label %{no}{hint}")

    def leave(self, value: Value | None = None) -> None:
        """Returns. Whatever is written next is unreachable."""
        self.line(f"ret {value or 'void'}")

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        """Runs what is written inside the `with` only if the scalar condition holds."""
        inside, after = self.fresh("then"), self.fresh("end")
        self.fork(condition, inside, after, likely)
        self.start(inside)
        yield
        self.jump(after)
        self.start(after)

    @contextmanager
    def counted(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """A loop over `range(start, stop, step)`, for a positive step."""
        counter = self.slot(I64, align=8)
        self.store(start if isinstance(start, Value) else self.constant(I64, start), counter)
        test, body, after = self.fresh("test"), self.fresh("body"), self.fresh("end")
        self.jump(test)
        self.start(test)
        i = self.load(I64, counter)
        self.fork(i < stop, body, after)
        self.start(body)
        yield i
        self.store(i.binary("add nsw", step), counter)
        self.jump(test)
        self.start(after)
