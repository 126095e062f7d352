"""Loading libraries, sound and faulty."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import numfuse as nf
from tests.custom_ops.building import build
from tests.support.processes import output_of, write_script

PLAIN_OP = Path(__file__).with_name("plain_op.c")


def test_a_library_loads_once_by_any_name(tmp_path, monkeypatch):
    module = nf.load_op_library(build(PLAIN_OP, tmp_path / "answer.so", "-std=c99", "-pedantic"))
    assert module.answer() == 42 and type(module.answer()) is np.int64
    assert module.__all__ == ["answer"]
    monkeypatch.chdir(tmp_path)
    Path("soft.so").symlink_to("answer.so")
    Path("hard.so").hardlink_to("answer.so")
    assert all(nf.load_op_library(name) is module for name in ("answer.so", "soft.so", b"hard.so"))


def test_ops_of_one_name_belong_to_their_libraries(tmp_path):
    first, second = (
        nf.load_op_library(build(PLAIN_OP, tmp_path / f"{k}.so", f"-DANSWER={k}")) for k in (1, 2)
    )
    assert nf.jit(lambda: (first.answer(), second.answer()), strict=True)() == (1, 2)


def test_files_that_are_not_op_libraries(tmp_path):
    with pytest.raises(FileNotFoundError, match="No such op library.*absent.so"):
        nf.load_op_library(tmp_path / "absent.so")
    with pytest.raises(ImportError, match="cannot load .*plain_op.c: .*invalid ELF header"):
        nf.load_op_library(PLAIN_OP)
    with pytest.raises(ImportError, match="other.so: XLA_GetOpLibrary is missing"):
        nf.load_op_library(build(PLAIN_OP, tmp_path / "other.so", "-fvisibility=hidden"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("VERSION=999", "built for version 999 of the op ABI, but this numfuse has version 1"),
        ('ATTR="a: int > 2"', "Answer: expected nothing more at '> 2' of the spec 'a: int > 2'"),
        ('ATTR="a: int >= 2 = 1"', "Answer: attr 'a' is 1, but must be at least 2"),
        ('ATTR="y: int"', "Answer: the name 'y' is used twice"),
        ('OUTPUT="y: int33"', "Answer: 'y: int33' needs an attr 'int33: type'"),
        ('OUTPUT="y: N * int64"', "Answer: 'y: N * int64' needs an attr 'N: int'"),
        ('NAME="f(); g"', "f(); g: an op's name must be letters and digits in CamelCase"),
        ("OPS=2", "Answer: the op is declared twice"),
        ("OPS=0", "Answer: the library has a kernel for this op, but no REGISTER_OP"),
        ("KERNELS=2", "Answer: two kernels serve the same device and dtypes"),
    ],
)
def test_a_faulty_library_is_refused_and_may_be_rebuilt(tmp_path, fault, message):
    path = build(PLAIN_OP, tmp_path / "faulty.so", f"-D{fault}")
    with pytest.raises(ImportError, match=f"cannot load .*faulty.so: .*{re.escape(message)}"):
        nf.load_op_library(path)
    assert nf.load_op_library(build(PLAIN_OP, path)).answer() == 42


def test_a_malformed_size_is_refused(tmp_path):
    module = nf.load_op_library(build(PLAIN_OP, tmp_path / "answer.so", "-DRANK=2"))
    with pytest.raises(RuntimeError, match="Answer: the shape function gives a malformed size"):
        module.answer()


def test_a_library_linked_with_fast_math_does_not_flush_the_process_to_zero(tmp_path):
    tiny = sys.float_info.min
    nf.load_op_library(build(PLAIN_OP, tmp_path / "fast.so", "-ffast-math"))
    assert (tiny / 2).hex() == "0x0.8000000000000p-1022"


def test_cached_code_follows_a_rebuilt_library(tmp_path):
    script = write_script(
        tmp_path / "cached.py",
        """
        import sys
        lib = nf.load_op_library(sys.argv[1])
        f = nf.jit(lambda: lib.answer() + 1, strict=True)
        print(f(), f.stats().disk_hits)
        """,
    )
    runs = [
        output_of(script, build(PLAIN_OP, tmp_path / "op.so", change), NUMFUSE_CACHE_DIR=tmp_path)
        for change in ("-DANSWER=1", "-DANSWER=2", "-DRANK=1")
    ]
    assert runs == ["2 0", "3 1", "[43] 0"]


def test_the_tutorial_word_for_word(tmp_path, monkeypatch):
    """Saves each block that names a file, and runs each shell block."""
    text = (Path(__file__).parents[2] / "docs/adding_an_op.md").read_text()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    printed = ""
    for name, language, block in re.findall(
        r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL
    ):
        if language in ("cpp", "python"):
            (tmp_path / name).write_text(block)
        elif language == "sh":
            printed = subprocess.check_output(["bash", "-ec", block], cwd=tmp_path, text=True)
        elif language == "text":
            assert printed == block
    assert "preserve_index" in printed
