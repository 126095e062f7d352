"""Settings for all Python tests, under Bazel and under plain pytest."""

import os
import signal
from pathlib import Path

import hypothesis
import pytest

# The same examples on every run, and no deadline, since a first call compiles.
hypothesis.settings.register_profile("numfuse", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("numfuse")

# Before numfuse is imported, so that no test, or process that it starts, uses the user's cache.
os.environ["NUMFUSE_CACHE_DIR"] = ""

# A shell starts its background jobs with Ctrl-C ignored, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Lets a Python that a test starts import what the test can."""
    folders = [*map(str, config.getini("pythonpath")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keeps this shard's share of the cases, by Bazel's sharding protocol."""
    if "TEST_TOTAL_SHARDS" not in os.environ:
        return
    Path(os.environ["TEST_SHARD_STATUS_FILE"]).touch()
    # Sorted, because each shard is another process and may collect a set in another order.
    others = sorted(items, key=lambda item: item.nodeid)
    share = slice(int(os.environ["TEST_SHARD_INDEX"]), None, int(os.environ["TEST_TOTAL_SHARDS"]))
    items[:] = others[share]
    del others[share]
    config.hook.pytest_deselected(items=others)
