"""The guest is what the suite is there for: an older kernel, with and without a cgroup."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from harness import wait_for


def test_only_the_ordinary_users_memory_is_limited_by_the_kernel(user):
    checkup = json.loads(user.run("doctor", "--json", check=True).stdout)
    status = {check["name"]: check["status"] for check in checkup["protections"]}
    assert status["memory limit"] == ("reduced" if user.uid == 0 else "ok")
    assert status["workspace"] == "ok"


def delegated(user, path):
    path.mkdir(exist_ok=True)
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        user.own(path / name)
    return path


def inside(cgroup):
    """Options to start a process in a cgroup."""
    members = open(cgroup / "cgroup.procs", "wb")
    return {"preexec_fn": lambda: os.write(members.fileno(), b"0")}


@pytest.mark.skipif(not os.path.exists("/usr/lib/systemd/user/dbus.socket"),
                    reason="needs systemd and dbus-user-session")
def test_a_users_systemd_delegates_a_scope_unasked(me):
    top = delegated(me, Path(tempfile.mkdtemp(prefix="user-", dir="/sys/fs/cgroup")))
    (top / "cgroup.subtree_control").write_text("+memory")
    manager, terminal = delegated(me, top / "user@.service"), top / "terminal"
    terminal.mkdir()
    os.makedirs("/run/systemd/system", exist_ok=True)
    with open("/etc/passwd", "a") as users:
        users.write(f"tester:x:{me.uid}:{me.uid}::{me.home}:/bin/sh\n")
    runtime = me.folder("run")
    env = {"XDG_RUNTIME_DIR": str(runtime)}
    me.spawn(["/usr/lib/systemd/systemd", "--user"], env=env, **inside(manager))
    wait_for((runtime / "bus").exists, "the user's bus")
    wait_for(lambda: "systemd1" in me.call(["busctl", "--user", "--acquired"], env=env).stdout,
             "the manager")

    def memory_limit():
        done = me.call(["sh", "-c", "signoff doctor --json"], env=env, **inside(terminal))
        return next(check["status"] for check in json.loads(done.stdout)["protections"]
                    if check["name"] == "memory limit")

    assert memory_limit() == "ok"
    wait_for(lambda: not list(manager.rglob("signoff-*.scope")), "the scope to go")
    (terminal / "memory.max").write_text("1G")
    assert memory_limit() == "reduced"
