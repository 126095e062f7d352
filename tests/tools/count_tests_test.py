"""The last line of .ci/run."""

from tools.count_tests import count


def configured(label):
    return {"id": {"targetConfigured": {"label": label}}, "configured": {"testSize": "MEDIUM"}}


def result(label, status, report, cases):
    report.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    outputs = [{"name": "test.xml", "uri": report.as_uri()}]
    return {
        "id": {"testResult": {"label": label}},
        "testResult": {"status": status, "testActionOutput": outputs},
    }


def test_counts_the_cases_of_each_shard(tmp_path):
    failing = "<testcase/><testcase><failure/></testcase><testcase><error/></testcase>"
    passing = '<testcase/><testcase><skipped/></testcase><testcase status="notrun"/>'
    events = [
        configured("//:a"),
        result("//:a", "FAILED", tmp_path / "shard 1.xml", failing),
        result("//:a", "PASSED", tmp_path / "shard 2.xml", passing),
    ]
    assert count(events) == {"passed": 2, "failed": 2, "skipped": 2}


def test_a_crash_at_exit_and_a_failed_build_are_failures(tmp_path):
    events = [
        configured("//:unbuilt"),
        configured("//:crashed"),
        result("//:crashed", "FAILED", tmp_path / "test.xml", "<testcase/>"),
    ]
    assert count(events) == {"passed": 1, "failed": 2}


def test_a_target_for_another_configuration_is_no_failure():
    label = {"label": "//tests:cuda/hardware_test"}
    configured = {"id": {"targetConfigured": label}, "configured": {"testSize": "MEDIUM"}}
    skipped = {"id": {"targetCompleted": label}, "aborted": {"reason": "SKIPPED"}}
    assert [count(events)["failed"] for events in ([configured], [configured, skipped])] == [1, 0]
