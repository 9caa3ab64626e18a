"""The guest is what the suite is there for: an older kernel, with and without a cgroup."""

import json


def test_only_the_ordinary_users_memory_is_limited_by_the_kernel(user):
    checkup = json.loads(user.run("doctor", "--json", check=True).stdout)
    status = {check["name"]: check["status"] for check in checkup["protections"]}
    assert status["memory limit"] == ("reduced" if user.uid == 0 else "ok")
    assert status["workspace"] == "ok"
