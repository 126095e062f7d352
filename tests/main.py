"""The main program of each xla_py_test: runs pytest as Bazel's test protocol asks."""

import os
import sys

import pytest


def main(arguments):
    scratch = os.environ["TEST_TMPDIR"]
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = f"{scratch}/hypothesis"
    status = pytest.main(
        [
            *arguments,
            f"--basetemp={scratch}/pytest",
            f"--junitxml={os.environ['XML_OUTPUT_FILE']}",
            f"-k={os.environ.get('TESTBRIDGE_TEST_ONLY', '')}",  # Bazel's --test_filter.
            "-pno:cacheprovider",
        ]
    )
    # A filter or a late shard may leave nothing to run. An empty file still fails its first shard.
    may_be_empty = "TESTBRIDGE_TEST_ONLY" in os.environ or int(os.getenv("TEST_SHARD_INDEX", "0"))
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED and may_be_empty else status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
