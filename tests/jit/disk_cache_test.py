"""Machine code is kept between processes, and nothing that happens to it changes a result."""

import errno
import os
import signal
import traceback

import numpy as np
import pytest

import numfuse as nf
from numfuse.jit import cache_key, disk_cache
from tests.support.compare import function_from
from tests.support.processes import finish, output_of, start, write_script

X = np.arange(4.0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_key, "IMPORT_TIME", float("inf"))
    with nf.flags.override(tf_xla_persistent_cache_directory=tmp_path / "cache"):
        yield tmp_path / "cache"


def triple(x):
    return x * 3


def is_hit(function=triple, *args):
    """Whether a fresh decoration finds its code on disk. The result is right either way."""
    f, args = nf.jit(function, strict=True), args or (X,)
    np.testing.assert_allclose(f(*args), function(*args), rtol=1e-13)
    assert f.stats().compiles + f.stats().disk_hits == f.stats().compiled_calls == 1
    return bool(f.stats().disk_hits)


def test_a_second_process_compiles_nothing_and_never_imports_llvm(tmp_path):
    script = """
        import sys
        from scipy.special import j0
        @nf.jit(strict=True)
        def f(a, rng):
            x = np.linalg.solve(a, np.sort(rng.normal(size=20)))
            return np.arcsinh(x).sum() + j0(x).sum() + np.sin(x * 1e30).sum() + (a @ a)[0, 1]
        print(f(np.eye(20) + 1, np.random.default_rng(0)).hex(), end=" ")
        print(f.stats().compiles, f.stats().disk_hits, "llvmlite.binding" in sys.modules)
    """
    path, cache = write_script(tmp_path / "script.py", script), tmp_path / "cache"
    first, second = (output_of(path, NUMFUSE_CACHE_DIR=cache).split() for _ in range(2))
    assert first[1:] == ["1", "0", "True"]
    assert second == [first[0], "0", "1", "False"]


def test_eight_processes_share_a_cache_though_some_die_in_mid_write(tmp_path):
    script = """
        import builtins, os, signal, sys
        from numfuse.jit import disk_cache

        class Dying:
            def __init__(self, file): self.file = file
            def __enter__(self): return self
            def __exit__(self, *_): pass
            def write(self, data):
                self.file.write(data[: len(data) // 2])
                self.file.flush()
                os.kill(os.getpid(), signal.SIGKILL)

        number = int(sys.argv[1])
        f = nf.jit(lambda x: (x * x + 1).sum(), strict=True)
        codes = "bhilfdFD"
        for code in codes[number:] + codes[:number]:
            assert f(np.arange(4).astype(code)) == 18
        if number % 3 == 1:
            disk_cache.open = lambda d, mode: (Dying if "w" in mode else lambda f: f)(open(d, mode))
        assert f(np.ones((2, 2))) == 8
        if number % 3 == 1:
            f(np.ones((2, 2, number)))
        print(f.stats().compiles)
    """
    path, cache = write_script(tmp_path / "script.py", script), tmp_path / "cache"
    processes = [start(path, k, NUMFUSE_CACHE_DIR=cache) for k in range(8)]
    for k, process in enumerate(processes):
        finish(process, -signal.SIGKILL if k % 3 == 1 else 0)
    assert len(list(cache.glob("*.partial"))) == 3
    assert output_of(path, 0, NUMFUSE_CACHE_DIR=cache) == "0"


def test_the_default_folder_follows_the_environment(monkeypatch):
    show = "-c", "import numfuse; print(numfuse.flags.tf_xla_persistent_cache_directory)"
    assert output_of(*show, NUMFUSE_CACHE_DIR="/a") == "/a"
    monkeypatch.delenv("NUMFUSE_CACHE_DIR")
    assert output_of(*show, XDG_CACHE_HOME="/b") == "/b/numfuse"
    assert output_of(*show, XDG_CACHE_HOME="", HOME="/c") == "/c/.cache/numfuse"


def test_an_empty_folder_name_turns_it_off(folder):
    assert [is_hit(), is_hit()] == [False, True]
    with nf.flags.override(tf_xla_persistent_cache_directory=""):
        assert not is_hit()


def test_read_only_loads_but_never_writes(folder):
    with nf.flags.override(tf_xla_persistent_cache_read_only=True):
        assert not is_hit()
        assert not folder.exists()
    is_hit()
    with nf.flags.override(tf_xla_persistent_cache_read_only=True):
        assert is_hit()
        assert not is_hit(triple, X[:3])
    assert len(list(folder.iterdir())) == 1


def test_all_that_changes_the_code_changes_the_key(folder, monkeypatch):
    is_hit()
    assert not is_hit(lambda x: x * 4)
    assert not is_hit(triple, X[::2])
    for change in ({"xla_cpu_enable_fast_math": True}, {"xla_backend_optimization_level": 1}):
        with nf.flags.override(**change):
            assert not is_hit()
    for owner, name, value in [
        (np, "__version__", "9"),
        (cache_key.llvmlite, "__version__", "9"),
        (cache_key, "_processor", lambda: ["another"]),
        (cache_key, "_package_digest", lambda: b"edited"),
        (cache_key._native, "get_num_threads", lambda: 77),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            assert not is_hit(), name
    with nf.flags.override(tf_xla_min_cluster_size=9):
        assert is_hit(lambda y: y * 3)


def test_alias_assumptions_are_in_the_key(folder):
    def shift(a, b):
        a[:] = b + 1

    nf.jit(shift, strict=True)(np.zeros(99), np.zeros(99))
    x = np.zeros(100)
    nf.jit(shift, strict=True)(x[1:], x[:-1])
    assert x.max() == 1


def test_a_package_that_changed_after_its_import_uses_no_cache(folder, monkeypatch):
    is_hit()
    monkeypatch.setattr(cache_key, "IMPORT_TIME", 0)
    assert not is_hit()


def test_errors_in_cached_code_name_the_present_lines_and_classes(folder):
    lines = ["y = x[i[0]]", "if y > 2: raise Mine('big')", "return x[i[1]]"]
    for padding in (0, 3):
        mine = type("Mine", (Exception,), {})
        f = nf.jit(function_from("xi", ["pass"] * padding + lines, Mine=mine), strict=True)
        for indices, error, line in [
            ([9, 0], IndexError, 2),
            ([3, 0], mine, 3),
            ([0, 9], IndexError, 4),
        ]:
            with pytest.raises(error) as caught:
                f(X, np.array(indices))
            last = traceback.extract_tb(caught.tb)[-1]
            assert (last.filename, last.lineno) == (f.__code__.co_filename, line + padding)
        assert f.stats().disk_hits == bool(padding)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
    ],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    is_hit()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [is_hit(), is_hit()] == [False, True]


def test_an_entry_that_is_misplaced_or_makes_no_sense_is_a_miss(folder):
    is_hit(lambda x: x * 4)
    (other,) = folder.iterdir()
    is_hit()
    (entry,) = set(folder.iterdir()) - {other}
    other.replace(entry)
    assert not is_hit()
    disk_cache.DiskCache(str(folder)).write(entry.stem, b"nonsense")
    assert not is_hit()


def test_only_what_is_private_is_used(folder):
    is_hit()
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666)
    assert [is_hit(), is_hit()] == [False, True]
    for mode in (0o770, 0o707):
        folder.chmod(mode)
        assert not is_hit()


def test_a_full_disk_or_an_impossible_folder_is_only_a_miss(folder, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder.touch()
    assert [is_hit(), is_hit()] == [False, False]
    folder.unlink()
    monkeypatch.setattr(os, "replace", full)
    assert not is_hit()
    assert not list(folder.iterdir())


@pytest.mark.parametrize("limit", [("MAX_ENTRIES", 2), ("MAX_BYTES", 2500)])
def test_the_least_recently_used_entries_go_and_foreign_files_stay(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(disk_cache, *limit)
    cache, keys = disk_cache.DiskCache(str(tmp_path)), [digit * 64 for digit in "012"]
    (tmp_path / "notes.txt").write_bytes(bytes(9999))
    for age, key in enumerate(keys[:2]):
        cache.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.numfuse", (age, age))
    cache.read(keys[0])
    cache.write(keys[2], bytes(1000))
    assert [bool(cache.read(key)) for key in keys] == [True, False, True]
    assert (tmp_path / "notes.txt").exists()


def test_passes_and_dumps_are_not_hidden_by_the_cache(folder, tmp_path):
    is_hit()
    with nf.register_pass(lambda module: None):
        assert not is_hit()
    with nf.flags.override(xla_dump_to=tmp_path / "dumps"):
        assert not is_hit()
