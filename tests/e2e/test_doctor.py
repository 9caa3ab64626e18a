"""`signoff doctor`. Hosts that refuse are imitated in namespaces of the test's own."""

import json

import pytest


def checkup(done):
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report, {check["name"]: check for check in report["protections"]}


def test_a_working_host(user):
    spool = user.folder("spool")
    report, checks = checkup(user.run("doctor", "--json", env={"TMPDIR": str(spool)}))
    assert report["ok"] and checks["trial run"]["status"] == "ok"
    assert all(check.get("cure") for check in checks.values() if check["status"] != "ok")
    assert {"name": "sh", "status": "ok", "detail": "/usr/bin/sh"} in report["interpreters"]
    assert {"path": "/tmp", "kind": "private"} in report["mounts"]
    assert not list(spool.iterdir())
    text = user.run("doctor", "--mounts", check=True).stdout
    assert all(check["detail"] in text for check in checks.values()) and "/dev/shm" in text


@pytest.mark.parametrize("obstacle, name, cure", [
    ("echo 0 > /proc/sys/user/max_user_namespaces", "user namespaces", "max_user_namespaces="),
    ("mount --bind /proc/sys /proc/sys", "container", "systempaths=unconfined"),
])
def test_a_host_that_refuses_gets_the_cause_and_the_cure(me, obstacle, name, cure):
    code = f"{obstacle} && exec setpriv --inh-caps -all --ambient-caps -all signoff doctor --json"
    report, checks = checkup(me.call(["unshare", "--user", "--map-current-user", "--keep-caps",
                                      "--mount", "sh", "-c", code]))
    assert not report["ok"] and checks["trial run"]["status"] == "missing"
    assert cure in checks[name]["cure"]


def test_the_trial_notices_a_protection_that_is_gone(me):
    _, checks = checkup(me.run("doctor", "--json", "--env", "SIGNOFF_CANARY=1"))
    assert checks["trial run"] == {"name": "trial run", "status": "missing",
                                   "detail": "a script saw the environment of signoff"}


def test_a_runner_is_tried(me):
    assert checkup(me.run("doctor", "--json", "--runner", "signoff worker"))[0]["ok"]
    _, checks = checkup(me.run("doctor", "--json", "--runner", "false"))
    assert "started no worker" in checks["trial run"]["detail"]


def test_the_apparmor_profile_names_this_copy(me):
    profile = me.run("doctor", "--apparmor", check=True).stdout
    assert f'profile signoff "{me.binary}" flags=(unconfined) {{\n  userns,' in profile
