"""The `numfuse` command, but for `run`."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import numfuse as nf
from numfuse.cli import flag_parsing
from numfuse.cli import main as cli
from numfuse.jit.disk_cache import DiskCache
from tests.support.processes import output_of


@pytest.fixture
def numfuse(monkeypatch, capsys):
    def run(*words, status=None):
        monkeypatch.setattr(sys, "argv", ["numfuse", *words])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        assert exit.value.code == status
        return "".join(capsys.readouterr())

    with nf.flags.override(**{name: getattr(nf.flags, name) for name in nf.flags.DECLARED}):
        yield run


def test_the_command_line_is_stronger_than_the_environment():
    variable = "--tf_xla_auto_jit=1 --xla_disable_hlo_passes=a"
    words = "--tf_xla_auto_jit", "2", "flags", "--xla_disable_hlo_passes=b"
    listing = output_of("-m", "numfuse", *words, NUMFUSE_FLAGS=variable)
    assert "--tf_xla_auto_jit=2  (default: 0)" in listing
    assert "--xla_disable_hlo_passes=a,b" in listing


def test_every_flag_is_accepted_and_listed(numfuse):
    words = [f"--{f.name}={flag_parsing.spelling(f.default)}" for f in nf.flags.DECLARED.values()]
    assert set(words) <= set(numfuse("flags", *words).splitlines())
    numfuse("--xla_hlo_profile", "flags", "--noxla_cpu_multi_thread_eigen")
    assert nf.flags.xla_hlo_profile and not nf.flags.xla_cpu_multi_thread_eigen


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is needed"),
        (["frobnicate"], "choose from run, run-hlo, opt, cache, flags"),
        (["cache"], "cache info"),
        (["flags", "--xla_dumpto=d"], "the nearest is xla_dump_to"),
        (["flags", "--xla_hlo_profile=yes"], "true, false"),
        (["--tf_xla_auto_jit=7", "flags"], "from -1 to 2"),
    ],
)
def test_mistakes_are_explained(numfuse, words, message):
    assert message in numfuse(*words, status=2)


@pytest.mark.parametrize("words", [["--help"], ["cache", "-h"], ["run", "--help"]])
def test_help(numfuse, words):
    assert "cache clear" in numfuse(*words, status=0)


def test_the_words_after_a_script_are_its_own(numfuse, monkeypatch):
    given = []
    monkeypatch.setitem(sys.modules, "numfuse.cli.run", SimpleNamespace(main=given.extend))
    numfuse("run", "--report", "--xla_dump_to=d", "a.py", "--xla_dump_to=e", "--help", "--", "-v")
    assert given == ["--report", "a.py", "--xla_dump_to=e", "--help", "--", "-v"]
    assert nf.flags.xla_dump_to == "d"


def test_cache_info_and_clear(numfuse, tmp_path):
    assert "is off" in numfuse("cache", "info", "--tf_xla_persistent_cache_directory=")
    nf.flags.tf_xla_persistent_cache_directory = tmp_path / "cache"
    assert "entries: 0 " in numfuse("cache", "info")
    DiskCache(str(tmp_path / "cache")).write("0" * 64, bytes(100))
    (tmp_path / "cache/notes.txt").touch()
    assert "entries: 1 " in numfuse("cache", "info")
    (tmp_path / "cache").chmod(0o777)
    assert "other users can write" in numfuse("cache", "info")
    assert "Removed 1 " in numfuse("cache", "clear")
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["notes.txt"]


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "numfuse", "flags"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
