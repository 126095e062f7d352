"""`numfuse run`: runs a script as `python` would, and compiles its hot functions and loops."""

from __future__ import annotations

import ast
import atexit
import builtins
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from numfuse import flags
from numfuse.cli import flag_parsing
from numfuse.cli.errors import UsageError
from numfuse.jit import global_jit, late_imports
from numfuse.jit.clustering import tracebacks, watching


def main(arguments: Sequence[str]) -> int | None:
    wants_report = arguments[:1] == ["--report"]
    argv = flag_parsing.parse_leading(arguments[1:]) if wants_report else list(arguments)
    is_module = argv[:1] == ["-m"]
    argv = argv[is_module:]
    if not argv or argv[0].startswith("-"):
        problem = f"there is no option {argv[0]}" if argv else "a script is needed"
        raise UsageError(f"{problem}; say `numfuse run [--report] SCRIPT [ARGUMENTS]`")
    flags.tf_xla_cpu_global_jit = True
    flags.tf_xla_auto_jit = flags.tf_xla_auto_jit or 1
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(argv[0]))
        late_imports.make_way_for_script(sys.path[0])
    sys.argv = ["-m", *argv[1:]] if is_module else argv
    spec = _main_module(argv[0]) if is_module else None
    if spec:
        sys.argv[0] = str(spec.origin)
    path = os.path.abspath(sys.argv[0])
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot open the script {path!r}: {error.strerror}") from None
    if wants_report:
        from numfuse.jit.clustering.summary import Summary  # This loads the compiler.

        atexit.register(_report, Summary(watching.workshop()), os.getpid())
    return _execute(text, path, spec)


def _main_module(name: str) -> ModuleSpec:
    """What `python -m` would run. This imports the packages that it lies in."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError) as error:
        raise UsageError(f"cannot find the module {name!r}: {error}") from None
    if spec and spec.submodule_search_locations is not None:
        return _main_module(f"{name}.__main__")
    if not spec or not isinstance(spec.loader, SourceFileLoader):
        raise UsageError(f"there is no module {name!r} with a source file")
    return spec


def _report(summary: object, process: int) -> None:
    if os.getpid() == process:  # Not in a child that the script has forked.
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        print(summary, file=sys.__stderr__)


def _new_main(path: str, spec: ModuleSpec | None) -> ModuleType:
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__loader__ = SourceFileLoader("__main__", path)
    if sys.version_info < (3, 14):
        module.__annotations__ = {}
    vars(module).update(__builtins__=builtins, __file__=path, __cached__=None)
    if spec:
        vars(module).update(__spec__=spec, __package__=spec.parent, __cached__=spec.cached)
    return module


def _execute(text: bytes, path: str, spec: ModuleSpec | None) -> int | None:
    namespace = vars(_new_main(path, spec))
    try:
        tree = ast.parse(text, path)
        code = compile(tree, path, "exec", dont_inherit=True)
        if global_jit.is_on():
            code = watching.watch_script(code, tree, namespace)
        exec(code, namespace)
    except SystemExit:
        raise
    except BaseException as error:
        traceback = tracebacks.mended(_from_script(error.__traceback__, path))
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, traceback
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        if isinstance(error, KeyboardInterrupt):
            sys.excepthook = lambda *_: None
            raise  # Python then ends by the signal.
        return 1
    finally:
        watching.end_script()
    return None


def _from_script(traceback: TracebackType | None, path: str) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_code.co_filename != path:
        traceback = traceback.tb_next
    return traceback
