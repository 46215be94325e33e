import json
from datetime import UTC, datetime

from rig.projects import BASE, LEAF


def test_hours_are_summed_by_package_stack_and_runner_over_a_period(pair, tmp_path):
    assert "No job has run" in pair.cigen("usage").stdout
    flaky = f"test: {{default: {{retries: 1, run: 'test -e {tmp_path}/once || ! touch {tmp_path}/once'}}}}"
    pair.edit("test: python checks/check.py", flaky).cigen("run")
    pair.write("leaf/code.py", "VALUE = 2").cigen("build")
    about = {"format": 1, "kind": "build", "package": "<old>", "stacks": ["a", "b"], "runner": "big", "subject": "old"}
    for name, time in {"recent": datetime.now(UTC).isoformat(), "old": "2001-01-01T00:00:00+00:00"}.items():
        record = about | {"seconds": 7200, "failed": True, "origin": {"time": time}}
        pair.write(f".cigen/store/scratch/pr-7/usage/{time[:10]}/{name}.json", json.dumps(record))

    report = pair.json("usage")

    assert set(report["by_package"]) == {"<old>", "base", "leaf", "(test)", "(publish)"}
    assert (report["by_stack"]["a"], report["by_runner"]["big"], report["failed_hours"]) == (1, 2, 2)
    assert report["hours"] > 2 and report["saved_by_reuse"] > 0
    assert set(report["slowest_builds"]) == {BASE, LEAF} and report["flaky_suites"] == {"leaf/default": 1}
    assert pair.json("usage", "--since=20000d")["failed_hours"] == 4
    assert "2.00 of them in jobs that failed" in pair.cigen("usage").stdout
    pair.cigen("run")
    assert "&lt;old&gt;" in pair.read(".cigen/index/usage.html") and "usage.html" in pair.read(
        ".cigen/index/index.html"
    )
