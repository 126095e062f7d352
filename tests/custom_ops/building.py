"""Builds op libraries as a user without Bazel does."""

import subprocess
from pathlib import Path

import numfuse as nf

# The library that the tests of calls share.
TEST_OPS = Path(__file__).with_name("test_ops.cc")


def build(source, library, *options):
    is_c = source.suffix == ".c"
    flags = [f"-I{nf.sysconfig.get_include()}"] if is_c else nf.sysconfig.get_compile_flags()
    command = ["gcc" if is_c else "g++", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([*command, *flags, *options, source, "-o", library], check=True)
    return library
