"""Prints `N passed, N failed` for the test cases of one Bazel run: count_tests.py EVENTS

EVENTS is the run's --build_event_json_file. Bazel's own summary counts targets, and its folder of
test logs also holds results of tests that no longer exist.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags or case.get("status") == "notrun" else "passed"


def count(events: Iterable[dict[str, Any]]) -> Counter[str]:
    """Counts outcomes. A test that did not build, or died with no failed case, is one failure."""
    total: Counter[str] = Counter()
    not_run = set()
    for event in events:
        if "testSize" in event.get("configured", {}):
            not_run.add(event["id"]["targetConfigured"]["label"])
        if event.get("aborted", {}).get("reason") == "SKIPPED":  # It needs another configuration.
            not_run.discard(event["id"].get("targetCompleted", {}).get("label"))
        if result := event.get("testResult"):
            not_run.discard(event["id"]["testResult"]["label"])
            shard = Counter(
                outcome(case)
                for output in result.get("testActionOutput", [])
                if output["name"] == "test.xml"
                for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter(
                    "testcase"
                )
            )
            if result["status"] != "PASSED":
                shard["failed"] = max(shard["failed"], 1)
            total += shard
    total["failed"] += len(not_run)
    return total


if __name__ == "__main__":
    counts = count(map(json.loads, Path(sys.argv[1]).read_text().splitlines()))
    print(f"{counts['passed']} passed, {counts['failed']} failed")
