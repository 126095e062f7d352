"""`numfuse opt`: prints an XLA module at one stage of compilation, in the manner of `hlo-opt`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from numfuse.cli import options
from numfuse.jit import compilation


def main(arguments: Sequence[str]) -> int | None:
    parser = options.Options("opt", "Prints an XLA module at one stage of numfuse's compiler.")
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="HLO text, or - for standard input")
    add("--stage", default="optimized_hlo", choices=compilation.STAGES, help="default: %(default)s")
    add("--passes", metavar="A,B", help="runs only these passes, in this order")
    add("--list-passes", action="store_true", help="lists the passes, in their usual order")
    add("--list-stages", action="store_true", help="lists the stages")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    given = parser.parse_args(arguments)
    known = [*compilation.IMPORT_STEPS, *compilation.pass_names()]
    if given.list_passes or given.list_stages:
        print(*(known if given.list_passes else compilation.STAGES), sep="\n")
        return None
    if not given.file:
        parser.error("a file is needed")
    parser.check_flags()
    parser.protect([given.file], given.output)
    passes = (
        None
        if given.passes is None
        else list(filter(None, map(str.strip, given.passes.split(","))))
    )
    for name in passes or ():
        if name not in known:
            parser.error(f"there is no pass {name!r}; choose from {', '.join(known)}")
    if passes is not None:
        passes = [name for name in passes if name not in compilation.IMPORT_STEPS]
        given.stage = "optimized_hlo" if given.stage == "hlo" else given.stage
    try:
        text = options.load(given.file).compiler_ir(stage=given.stage, passes=passes)
        if given.output:
            Path(given.output).write_text(text, "utf-8")
        else:
            print(text, end="" if text.endswith("\n") else "\n")
    except (OSError, ValueError) as error:
        print(f"numfuse opt: {error}", file=sys.stderr)
        return 1
    return None
