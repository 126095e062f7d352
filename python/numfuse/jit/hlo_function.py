"""The callable that `load_hlo` returns."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from numfuse import _native, flags
from numfuse.jit import activity, exclusion, executable
from numfuse.jit.cache_key import Fingerprint
from numfuse.jit.function import Stats
from numfuse.xla_import.parser import parse
from numfuse.xla_import.program import Program, translate
from numfuse.xla_import.shapes import ArrayShape, Shape, leaves, rebuilt, shape_text

Array = np.ndarray[Any, Any]
_SCALAR_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


class HloFunction(_native.Dispatcher):
    """Runs an XLA module on NumPy arrays. It compiles on the first call.

    Dense arrays of NumPy's own dtypes go straight from the dispatcher to the code. Any other call
    has its arguments checked and converted first.
    """

    def __init__(self, text: str | bytes, filename: str = "<hlo>") -> None:
        super().__init__(self._convert_and_call, lambda args, kwargs: False)
        self._source = text, filename
        self._programs: dict[bool, Program] = {}
        self._entries: dict[int, _native.Entry] = {}  # By the id of the flags.
        self._converted = _native.Dispatcher(self._compile_and_call, lambda args, kwargs: False)
        self._compiles = self._disk_hits = 0
        with exclusion.compiler(), exclusion.freeing_cycles():
            self._parsed = exclusion.on_deep_stack(lambda: parse(text, filename))
            program = self.program()
        self.__name__ = self._parsed.name
        self.parameter_shapes, self.result_shape = program.parameters, program.result
        self.parameter_names = tuple(p.name for p in self._parsed.entry.parameters)
        self.check_count = len(program.expectations)

    def __repr__(self) -> str:
        shapes = f"{shape_text(self.parameter_shapes)} -> {shape_text(self.result_shape)}"
        return f"<HLO module {self.__name__} {shapes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return HloFunction, self._source

    def stats(self) -> Stats:
        calls = self.compiled_calls + self._converted.compiled_calls
        return Stats(self._compiles, self._disk_hits, calls, 0)

    def compiler_ir(
        self, *args: Any, stage: str = "hlo", passes: Sequence[str] | None = None
    ) -> str:
        """The module at one stage of compilation, with only those `passes` if any are named."""
        from numfuse.jit.compilation import Compilation

        with exclusion.compiler(), exclusion.freeing_cycles():
            compilation = Compilation(self.program().module, self.__name__, False, passes)
            return exclusion.on_deep_stack(lambda: compilation.text(stage))

    def interpret(self, *args: Any, checks: bool = True) -> Any:
        """The result from the reference interpreter, after no pass but removing dead code."""
        from numfuse.hlo.interpreter import interpret
        from numfuse.passes.dead_code import remove_dead_code

        with exclusion.compiler():
            program = self.program()
            module = exclusion.on_deep_stack(lambda: remove_dead_code(program.module))
        with np.errstate(all="ignore"):
            hidden = [x.copy() for x in program.hidden]
            outputs = interpret(module, [*self._carriers(args), *hidden])
        return _finish(program if checks else replace(program, expectations=()), *outputs)

    def program(self) -> Program:
        """The translation under the present flags."""
        folds = "constant_folding" not in flags.xla_disable_hlo_passes
        if folds not in self._programs:
            self._programs[folds] = exclusion.on_deep_stack(lambda: translate(self._parsed, folds))
        return self._programs[folds]

    def _carriers(self, args: Sequence[Any]) -> list[Array]:
        if len(args) != len(self.parameter_shapes):
            shapes = shape_text(self.parameter_shapes)
            count = len(self.parameter_shapes)
            raise TypeError(f"{self.__name__} takes {count} arguments {shapes}, not {len(args)}")
        places = (
            f"argument {k} ({name}) of {self.__name__}"
            for k, name in enumerate(self.parameter_names)
        )
        return [x for each in map(_flattened, args, self.parameter_shapes, places) for x in each]

    def _convert_and_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise TypeError(f"{self.__name__} takes no keyword arguments")
        return self._converted(*self._carriers(args))

    def _compile_and_call(self, *arrays: Array) -> Any:
        """The dispatcher comes here if nothing is compiled, or if `np.errstate` is unusual."""
        with exclusion.compiler(), exclusion.freeing_cycles():
            while (flags_id := flags.codegen_id()) not in self._entries:
                self._compile(flags_id)
        with np.errstate(all="ignore"):
            return self._converted(*arrays)

    def _compile(self, flags_id: int) -> None:
        start, program = time.perf_counter(), self.program()
        built = executable.obtain(
            Fingerprint(program.module, speculate=False), self.__name__, flags_id
        )
        if built is None:
            return  # Another thread has changed the flags meanwhile.
        entry = self._entries[flags_id] = _entry(program, built, self.__name__, flags_id)
        self._converted.add_entry(entry)
        if all(isinstance(s, ArrayShape) and not s.type.foreign for s in program.parameters):
            self.add_entry(entry)
        self._disk_hits += built.from_disk
        self._compiles += not built.from_disk
        count, seconds = self._compiles + self._disk_hits, time.perf_counter() - start
        activity.broadcast(activity.Compile(self.__name__, count, seconds, built.from_disk))


def _flattened(given: Any, shape: Shape, place: str) -> Iterator[Array]:
    if isinstance(shape, ArrayShape):
        yield _carrier(given, shape, place)
        return
    if not isinstance(given, tuple | list) or len(given) != len(shape):
        raise TypeError(f"{place} must be a tuple with the shape {shape_text(shape)}")
    for k, part in enumerate(shape):
        yield from _flattened(given[k], part, f"part {k} of {place}")


def _carrier(given: Any, shape: ArrayShape, place: str) -> Array:
    """Python's numbers and lists take the parameter's dtype. An array must have it."""
    array, kind = np.asarray(given), shape.type
    if not hasattr(given, "dtype") and (
        array.dtype.kind in _SCALAR_KINDS[kind.kind] or not array.size
    ):
        array = np.array(given, kind.dtype)
    if array.dtype.newbyteorder("=") != kind.dtype:
        raise TypeError(f"{place} must have the dtype {kind.dtype}, not {array.dtype}")
    if array.shape != shape.dims:
        raise ValueError(f"{place} must have the shape {shape.dims}, not {array.shape}")
    return kind.to_carrier(np.require(array, kind.dtype, ["C", "A"]))


def _finish(program: Program, *outputs: Array) -> Any:
    """The result, from the module's outputs, once they have passed its checks."""
    shapes, checked = leaves(program.result), iter(outputs[len(leaves(program.result)) :])
    for expectation in program.expectations:
        expectation.verify(*map(expectation.type.from_carrier, itertools.islice(checked, 2)))
    return rebuilt(
        program.result, (s.type.from_carrier(x) for s, x in zip(shapes, outputs, strict=False))
    )


def _template(tree: Any) -> tuple[Any, ...]:
    return ("tuple", list(map(_template, tree))) if type(tree) is tuple else ("output", tree)


def _entry(program: Program, built: executable.Built, name: str, flags_id: int) -> _native.Entry:
    body, report = program.module.body, built.executable.report_profile
    steps: list[tuple[Any, ...]] = [("constant", x) for x in program.hidden]
    for k, ref in enumerate(body.params):
        steps.append(
            ("array", k, ref.dtype, ref.shape, ("dense", tuple(range(len(ref.shape)))), False)
        )
    if program.expectations or any(shape.type.foreign for shape in leaves(program.result)):
        outputs = [("output", k) for k in range(len(body.results))]
        result: tuple[Any, ...] = ("call", functools.partial(_finish, program), outputs)
    else:
        result = _template(rebuilt(program.result, itertools.count()))
    entry = _native.Entry(
        positional=len(body.params) - len(program.hidden),
        flags_id=flags_id,
        address=built.loaded.address,
        keepalive=built.loaded.library,
        steps=steps,
        outputs=[("array", ref.dtype, len(ref.shape), True) for ref in body.results],
        result=result,
        name=name,
        after_run=(lambda registers, result: report()) if report else None,
    )
    entry.warns = False
    return entry
