"""The command line: `numfuse run` beside `python`, and start-up beside Numba's command."""

import os
import tempfile
from pathlib import Path

from benchmarks.breadth.case import Call, Case, Tool
from benchmarks.isolation import run_python

_SCRIPTS = Path(__file__).with_name("scripts")


def _command(*words: str) -> Tool:
    """The size stands for `{}`. The first run finds the disk cache empty."""

    def tool(size: int) -> Call:
        cache = tempfile.TemporaryDirectory()
        given = [word.replace("{}", str(size)) for word in words]

        def run() -> list[float]:
            done = run_python(*given, cache=cache.name, capture_output=True, check=True)
            return [float(word) for word in done.stdout.split()] if "{}" in words else []

        return run

    return tool


def _script(name: str, sizes: tuple[int, int]) -> Case:
    words = os.fspath(_SCRIPTS / f"{name}.py"), "{}"
    tools = {"numfuse": _command("-m", "numfuse", "run", *words), "numpy": _command(*words)}
    return Case("run", name, sizes, tools)


_HELP = {tool: _command("-m", tool, "--help") for tool in ("numfuse", "numba")}
CASES = [
    _script("pendulums", (100, 20_000)),
    _script("bootstrap", (50, 20_000)),
    _script("word_counts", (1000, 1_000_000)),
    Case("start-up", "--help", (0, 0), _HELP, None),
]
