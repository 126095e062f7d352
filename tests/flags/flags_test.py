"""numfuse.flags from Python. The syntax of the variables is tested beside the C++ parser."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from numfuse import flags


@pytest.fixture(autouse=True)
def defaults():
    with flags.override(**{name: flag.default for name, flag in flags.DECLARED.items()}):
        yield


def printed_with(variables, expression):
    """What a fresh process prints for an expression, or the error that it catches."""
    script = f"""
try:
    from numfuse import flags
    print({expression})
except ValueError as error:
    print(ascii(error))
"""
    cleared = dict.fromkeys(["TF_XLA_FLAGS", "XLA_FLAGS", "NUMFUSE_FLAGS"], "")
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | cleared | variables, text=True).strip()


def test_defaults():
    assert flags.xla_cpu_multi_thread_eigen is True
    assert flags.xla_cpu_enable_fast_math is False
    assert flags.xla_cpu_max_isa == "AVX512"
    assert flags.xla_backend_optimization_level == 3
    assert flags.xla_disable_hlo_passes == ()
    assert flags.xla_dump_to == ""
    assert set(flags.DECLARED) <= set(dir(flags))


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("xla_cpu_enable_fast_math", True, True),
        ("xla_cpu_enable_fast_math", np.True_, True),
        ("xla_cpu_multi_thread_eigen", "false", False),
        ("xla_cpu_max_isa", "sse4_2", "SSE4_2"),
        ("xla_backend_optimization_level", np.int64(1), 1),
        ("xla_disable_hlo_passes", ["cse", "dce"], ("cse", "dce")),
        ("xla_disable_hlo_passes", "cse,dce", ("cse", "dce")),
        ("xla_dump_to", Path("some folder/é"), "some folder/é"),
        ("xla_dump_to", "not UTF-8 \udcff", "not UTF-8 \udcff"),
        ("xla_dump_hlo_pass_re", "'a|b{1,2}", "'a|b{1,2}"),
    ],
)
def test_override_sets_and_restores(name, given, read):
    with flags.override(**{name: given}):
        assert getattr(flags, name) == read
        assert type(getattr(flags, name)) is type(read)
    assert getattr(flags, name) == flags.DECLARED[name].default


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("xla_cpu_enable_fast_math", 2, ValueError, "true, false"),
        ("xla_cpu_enable_fast_math", None, ValueError, "not 'None'"),
        ("xla_backend_optimization_level", 4, ValueError, "from 0 to 3"),
        ("xla_backend_optimization_level", 2.0, ValueError, "not '2.0'"),
        ("xla_cpu_max_isa", "neon", ValueError, "SSE4_2, AVX2 or AVX512"),
        ("xla_dump_to", None, TypeError, "takes text"),
        ("xla_disable_hlo_passes", [1], TypeError, "takes text"),
        ("xla_dump_too", "x", ValueError, "the nearest is xla_dump_to"),
    ],
)
def test_a_bad_override_changes_nothing(name, value, error, message):
    with pytest.raises(error, match=message):
        with flags.override(xla_cpu_multi_thread_eigen=False, **{name: value}):
            pass
    assert flags.xla_cpu_multi_thread_eigen is True


def test_overrides_nest_and_survive_exceptions():
    with flags.override(xla_disable_hlo_passes=["cse"]):
        with pytest.raises(KeyError), flags.override(xla_disable_hlo_passes=["dce"]):
            assert flags.xla_disable_hlo_passes == ("dce",)
            raise KeyError
        assert flags.xla_disable_hlo_passes == ("cse",)


def test_override_holds_for_other_threads():
    seen = []
    with flags.override(xla_dump_to="folder"):
        thread = threading.Thread(target=lambda: seen.append(flags.xla_dump_to))
        thread.start()
        thread.join()
    assert seen == ["folder"]


def test_assignment_sets_the_flag_itself():
    with flags.override(xla_dump_to="folder"):
        flags.xla_cpu_max_isa = "avx2"
    assert flags.xla_cpu_max_isa == "AVX2"
    assert ("xla_cpu_max_isa", "AVX2") in flags.codegen_key()


def test_a_misspelt_attribute_suggests_the_nearest():
    with pytest.raises(AttributeError, match="the nearest is xla_cpu_max_isa"):
        _ = flags.xla_max_isa
    with pytest.raises(AttributeError, match="the nearest is xla_cpu_max_isa"):
        flags.xla_max_isa = "avx2"


@pytest.mark.parametrize(
    ("name", "value", "changes_code"),
    [
        ("xla_cpu_enable_fast_math", True, True),
        ("xla_cpu_max_isa", "avx2", True),
        ("xla_backend_optimization_level", 0, True),
        ("xla_disable_hlo_passes", ["cse"], True),
        ("xla_cpu_multi_thread_eigen", False, False),
        ("xla_dump_to", "-", False),
    ],
)
@pytest.mark.parametrize("identity", [flags.codegen_key, flags.codegen_id])
def test_codegen_identity(identity, name, value, changes_code):
    before = {identity()}
    with flags.override(**{name: value}):
        assert (identity() not in before) == changes_code
    assert identity() in before


def test_import_reads_the_variables_weakest_first():
    variables = {
        "TF_XLA_FLAGS": "--xla_cpu_enable_fast_math --xla_dump_to=tf --tf_xla_theirs",
        "XLA_FLAGS": "--xla_force_host_platform_device_count=8 --xla_cpu_max_isa=AVX",
        "NUMFUSE_FLAGS": "--xla_dump_to=ours",
    }
    expression = "flags.xla_cpu_enable_fast_math, flags.xla_cpu_max_isa, flags.xla_dump_to"
    assert printed_with(variables, expression) == "True AVX512 ours"


@pytest.mark.parametrize("token", ["--bogus", "--xla_cpu_max_isa=\udcff"])
def test_a_bad_variable_is_an_exception_that_names_it(token):
    printed = printed_with({"NUMFUSE_FLAGS": token}, "'imported'")
    assert printed.startswith(f'ValueError("NUMFUSE_FLAGS, at {token!a}')


def test_unknown_list_items_are_errors_unless_shared():
    expression = "flags.checked_items('xla_disable_hlo_passes', ['cse', 'dce'])"
    setting = "--xla_disable_hlo_passes=algsimp,cse"
    assert printed_with({"XLA_FLAGS": setting}, expression) == "('cse',)"
    assert "'algsimp', which is not among cse, dce" in printed_with(
        {"NUMFUSE_FLAGS": setting}, expression
    )


def test_the_manual_lists_every_flag():
    manual = (Path(__file__).parents[2] / "docs/flags.md").read_text()
    assert re.findall(r"^\| `((?:tf_)?xla_\w+)` \|", manual, re.MULTILINE) == list(flags.DECLARED)
