"""Builds numfuse for AArch64, and runs Python with it under qemu-user.

    python tools/aarch64.py                          # compares kernels of every kind with NumPy
    python tools/aarch64.py tools/fuzz.py --programs 20

It needs micromamba, and Debian's qemu-user and g++-aarch64-linux-gnu. Python, NumPy and llvmlite
for AArch64 are installed in build/aarch64; pure Python packages are those of this interpreter.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX, PACKAGES = ROOT / "build/aarch64/python", ROOT / "build/aarch64/packages"
VERSION = sysconfig.get_python_version()
TRIPLE = "aarch64-linux-gnu"
NATIVE = ("numpy", "llvmlite", "hypothesis")  # The packages that hold machine code.
KERNELS = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/platform/every_kernel_test.py"]


def missing_tools() -> list[str]:
    return [x for x in ("micromamba", "qemu-aarch64", f"{TRIPLE}-g++") if not shutil.which(x)]


def install() -> None:
    if not PREFIX.exists():
        create = ["micromamba", "create", "-qy", "-p", str(PREFIX), "-c", "conda-forge"]
        subprocess.run([*create, "--platform=linux-aarch64", f"python={VERSION}"], check=True)
    if not PACKAGES.exists():
        pins = [f"{name}=={importlib.metadata.version(name)}" for name in NATIVE]
        platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "2014")]
        pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", *platforms]
        subprocess.run([*pip, f"--target={PACKAGES}", *pins], check=True)


def emulate(*arguments: str) -> None:
    path = PACKAGES, ROOT / "python", ROOT, sysconfig.get_path("purelib")
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CC": f"{TRIPLE}-gcc",
        "CXX": f"{TRIPLE}-g++",
    }
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", f"/usr/{TRIPLE}"]
    command = [*qemu, str(PREFIX / f"bin/python{VERSION}"), *arguments]
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(status)


def main(arguments: list[str]) -> None:
    if missing := missing_tools():
        sys.exit(f"not installed: {', '.join(missing)}\n\n{__doc__}")
    install()
    emulate("setup.py", "-q", "build_ext", "--inplace", "-j1")
    emulate(*(arguments or KERNELS))


if __name__ == "__main__":
    main(sys.argv[1:])
