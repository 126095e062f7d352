"""What differs in LLVM IR for NVIDIA GPUs, which have no floating-point flags."""

from __future__ import annotations

from collections.abc import Sequence

from numfuse import flags
from numfuse.backends import llvm_builder
from numfuse.backends.llvm_builder import VOID, Target, Type, Value


def target() -> Target:
    return Target(64, True, "PTX", flags.xla_cpu_enable_fast_math)


class Function(llvm_builder.Function):
    """Plain instructions become `add.rn` and `mul.rn`, which no later compiler may contract."""

    def __str__(self) -> str:
        lines = [f"{self.header} nounwind {self._attributes} {{", *self._slots, *self._lines, "}"]
        return "\n".join(lines).replace(" strictfp", "")

    def float_op(
        self, name: str, *args: Value, result: Type | None = None, predicate: str | None = None
    ) -> Value:
        first = args[0]
        if name in llvm_builder.FLOAT_INSTRUCTIONS:
            freedom = "reassoc contract " * self.fast_math
            return self.emit(first.type, f"{name} {freedom}{first}, {args[1].name}")
        if result is None:
            return self.intrinsic(name, *args)
        if name == "fcmp":
            return self.emit(result, f"fcmp {predicate} {first}, {args[1].name}")
        if name in ("fptosi", "fptoui"):
            return self._truncated(first, result, name == "fptosi")
        return self.emit(result, f"{name} {first} to {result}")

    def _truncated(self, x: Value, result: Type, signed: bool) -> Value:
        """Out of range it gives what x86-64 does, and NumPy with it, where a GPU would saturate."""
        limit = 2.0 ** (result.bits - 1)
        if not signed:
            is_high = x >= limit
            low = self._truncated(is_high.select(x - limit, x), result, True)
            return is_high.select(low ^ -int(limit), low)
        whole = self.emit(result, f"fptosi {x} to {result}")
        return (abs(x) < limit).select(whole, -int(limit))


class Module(llvm_builder.Module):
    def function(
        self,
        name: str,
        result: Type,
        params: Sequence[Type],
        attributes: str = "",
        public: bool = False,
    ) -> Function:
        """Helpers are inlined, so that no call goes through a pointer."""
        self.functions[name] = f = Function(self, name, result, params, "alwaysinline", public)
        return f

    def kernel(self, name: str, params: Sequence[tuple[Type, str]], threads: int) -> Function:
        """Each parameter is a type with its attributes."""
        attributes = f'convergent "nvvm.maxntid"="{threads}"'
        self.functions[name] = f = Function(
            self, name, VOID, [kind for kind, _ in params], attributes, True
        )
        listed = (
            f"{p.type} {words} {p.name}" for p, (_, words) in zip(f.params, params, strict=True)
        )
        f.header = f'define ptx_kernel void @"{name}"({", ".join(listed)})'
        return f
