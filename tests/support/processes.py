"""Runs scripts in fresh Python processes."""

import os
import subprocess
import sys
import textwrap

_HEADER = "import numpy as np\nimport numfuse as nf\n"


def write_script(path, body):
    path.write_text(_HEADER + textwrap.dedent(body))
    return path


def start(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Standard output and standard error, once the process has ended with this status."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def output_of(*arguments, **variables):
    return finish(start(*arguments, **variables))[0].strip()
