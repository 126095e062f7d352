"""Installs the pinned build tools in the user's cache folder, on first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
ROOT = TOOLS.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numfuse-build"

# Bazel 9 no longer reads WORKSPACE.
CONDA_PACKAGES = ["bazel=7.7.1", "buildifier=8.5.1", "gtest=1.18.0"]


def python_prefix() -> Path:
    """A virtual environment of this interpreter that holds tools/requirements.txt."""
    if sys.version_info < (3, 11):  # noqa: UP036 - the system's python3 may be older.
        sys.exit("numfuse needs Python 3.11 or later; run, for example, `python3.12 tools/bazel`.")
    requirements = TOOLS / "requirements.txt"
    prefix = _folder("python", sys.base_prefix, sys.version, requirements.read_text())
    install_once(
        prefix,
        [sys.executable, "-m", "venv", prefix],
        [prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", "-r", requirements],
    )
    return prefix


def conda_prefix() -> Path:
    """A folder that holds Bazel, its JDK, buildifier and GoogleTest."""
    python = python_prefix() / "bin/python"
    prefix = _folder("conda", *CONDA_PACKAGES)
    install_once(
        prefix, [python, "-I", TOOLS / "install_conda_packages.py", prefix, *CONDA_PACKAGES]
    )
    return prefix


def _folder(kind: str, *inputs: str) -> Path:
    """Named for what goes into it, so that checkouts with different pins do not collide."""
    return CACHE / f"{kind}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def install_once(prefix: Path, *commands: list[str | Path]) -> None:
    """Runs the commands that fill `prefix`, unless an earlier run got through them all."""
    complete = prefix / ".complete"
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return
        print(f"Installing build tools in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted run left.
        for command in commands:
            # The installer shares the lock, which it may need for longer than we live.
            if subprocess.run(command, stdout=sys.stderr, pass_fds=[lock.fileno()]).returncode:
                sys.exit(f"Could not install {prefix}. Fix the error above and run this again.")
        complete.touch()
