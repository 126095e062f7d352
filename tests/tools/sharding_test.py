"""Shards of one pytest file run each case exactly once between them."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

MAIN = Path(__file__).parents[1] / "main.py"


def run_shard(folder, source, index, total):
    """Runs a test file as Bazel would. Returns the exit status and the cases that ran."""
    test, report = folder / "sample_test.py", folder / f"report_{index}.xml"
    test.write_text(source)
    variables = {
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "TEST_SHARD_INDEX": str(index),
        "TEST_SHARD_STATUS_FILE": str(folder / "sharded"),
        "TEST_TMPDIR": str(folder),
        "TEST_TOTAL_SHARDS": str(total),
        "XML_OUTPUT_FILE": str(report),
    }
    command = [sys.executable, "-P", MAIN, test, "-p", "tests.conftest"]
    status = subprocess.run(command, env=variables, cwd=folder).returncode
    return status, [case.get("name") for case in ElementTree.parse(report).iter("testcase")]


def test_shards_divide_the_cases(tmp_path):
    source = "def test_c(): pass\ndef test_b(): assert False\ndef test_a(): pass"
    assert run_shard(tmp_path, source, 0, 2) == (0, ["test_a", "test_c"])
    assert run_shard(tmp_path, source, 1, 2) == (1, ["test_b"])
    assert (tmp_path / "sharded").exists()


def test_only_the_first_shard_fails_for_want_of_cases(tmp_path):
    assert run_shard(tmp_path, "", 0, 2) == (5, [])
    assert run_shard(tmp_path, "", 1, 2) == (0, [])
