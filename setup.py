"""Builds numfuse._native without Bazel, for `pip install .` and `setup.py build_ext --inplace`."""

import fcntl
import os
import platform
import runpy
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import eigency
import numpy
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

OPTIONS = runpy.run_path("xla/copts.bzl")
ISAS = OPTIONS["X86_64_ISAS" if platform.machine() == "x86_64" else "OTHER_ISAS"]
LIBRARY_HEADERS = [pybind11.get_include(), numpy.get_include(), eigency.get_eigency_eigen_dir()]
SOURCES = sorted(
    str(path)
    for folder in ("xla", "python/bindings")
    for path in Path(folder).rglob("*.cc")
    if not path.name.endswith(("_test.cc", "_fuzzer.cc"))
    # MKL is for Bazel alone, and the CUDA runtime is a library of its own.
    and not (path.name.startswith("mkl_") or path.parent.name == "cuda")
)

PUBLIC_HEADERS = [*Path("xla/c").glob("*.h"), *Path("xla/ops/api").glob("*.h")]


def compilations() -> list[tuple[str, list[str]]]:
    """Each source with its own options, in link order."""
    per_isa = [source for source in SOURCES if source in OPTIONS["PER_ISA_SOURCES"]]
    return [(source, []) for source in SOURCES if source not in per_isa] + [
        (source, [f"-DXLA_ISA={isa}", *options, *OPTIONS["PER_ISA_COPTS"]])
        for isa, options in ISAS.items()
        for source in per_isa
    ]


def is_fresh(output: Path) -> bool:
    """Whether an object is newer than every file that the compiler read to make it."""
    try:
        inputs = output.with_suffix(".d").read_text().replace("\\\n", "").split()[1:]
        return max(map(os.path.getmtime, inputs), default=float("inf")) < output.stat().st_mtime
    except FileNotFoundError:
        return False


class IncrementalBuild(build_ext):
    """Compiles in parallel, and only what changed: the Eigen objects take most of the time."""

    def run(self) -> None:
        self.mkpath(self.build_temp)
        with open(Path(self.build_temp, "lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Two builds of one checkout share their objects.
            super().run()

    def build_extension(self, ext: Extension) -> None:
        with ThreadPoolExecutor(self.parallel or len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(lambda job: self.compile(*job), compilations()))
        self.compiler.force = True  # Its own test of dates sees only whole seconds.
        self.compiler.link_shared_object(
            objects, self.get_ext_fullpath(ext.name), extra_postargs=["-pthread"], target_lang="c++"
        )

    def compile(self, source: str, options: list[str]) -> str:
        """Brings one object up to date and returns its path."""
        headers = [f"-isystem{folder}" for folder in LIBRARY_HEADERS + self.include_dirs]
        command = [*self.compiler.compiler_so, "-O2", "-g2" if self.debug else "-g0", "-DNDEBUG"]
        command += [*OPTIONS["COPTS"], *options, "-I.", *headers, "-MMD", "-c", source]
        # The command is part of the name, so that a change of options rebuilds.
        digest = zlib.crc32(" ".join(command).encode())
        output = Path(self.build_temp, f"{Path(source).stem}-{digest:08x}.o")
        if self.force or not is_fresh(output):
            print("compiling", source, *options[:1], flush=True)
            output.unlink(missing_ok=True)
            started = time.time()
            subprocess.run([*command, "-o", output], check=True)
            os.utime(output, (started, started))  # A source saved meanwhile must count as newer.
        return str(output)


class BuildWithHeaders(build_py):
    """Adds the headers that numfuse.sysconfig points to."""

    def run(self) -> None:
        super().run()
        for header in PUBLIC_HEADERS:
            target = Path(self.build_lib, "numfuse/include", header)
            self.mkpath(str(target.parent))
            self.copy_file(str(header), str(target))


setup(
    ext_modules=[Extension("numfuse._native", SOURCES)],
    cmdclass={"build_ext": IncrementalBuild, "build_py": BuildWithHeaders},
)
