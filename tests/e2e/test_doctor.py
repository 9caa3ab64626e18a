"""`signoff doctor`. Hosts that refuse are imitated in namespaces of the test's own."""

import json
import os
import re
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from harness import DEADLINE, wait_for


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


class Manager:
    """Stands in for a user's systemd on its bus. It answers as told, and moves no process."""

    def __init__(self, user, answer):
        self.env = {"XDG_RUNTIME_DIR": str(user.folder("run"))}
        self.answer = answer
        self.requests = []
        user.write("run/systemd/private", "")
        self.bus = socket.socket(socket.AF_UNIX)
        self.bus.bind(str(user.home / "run/bus"))
        user.own(user.home / "run/bus")
        self.bus.settimeout(DEADLINE)
        self.bus.listen()
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with self.bus, suppress(OSError), self.bus.accept()[0] as peer, \
                peer.makefile("rb") as heard:
            replies = {b"AUTH": b"DATA", b"DATA": b"OK " + b"1" * 32, b"NEGO": b"AGREE_UNIX_FD"}
            while (word := heard.readline().lstrip(b"\0")[:4]) in replies:
                peer.sendall(replies[word] + b"\r\n")
            while header := heard.read(16):
                size, serial, fields = struct.unpack("<4xIII", header)
                message = heard.read(-(-fields // 8) * 8 + size)
                if b"Hello" in message:
                    peer.sendall(self.reply(serial, b"s", b":1.1"))
                    continue
                self.requests.append(message)
                if self.answer == "hangs up":
                    return
                if self.answer == "agrees":
                    peer.sendall(self.reply(serial, b"o", b"/job/1"))

    @staticmethod
    def reply(serial, kind, text):
        body = struct.pack("<I", len(text)) + text + b"\0"
        fields = b"\5\1u\0" + struct.pack("<I", serial) + b"\10\1g\0\1" + kind + b"\0"
        return b"l\2\1\1" + struct.pack("<III", len(body), 1, len(fields)) + fields + b"\0" + body


@pytest.mark.skipif(not os.path.exists("/usr/bin/busctl"), reason="needs systemd's busctl")
@pytest.mark.skipif("0::/system.slice/" in Path("/proc/self/cgroup").read_text(),
                    reason="a system service's sandboxes stay in it")
@pytest.mark.parametrize("answer", ["agrees", "hangs up", "says nothing"])
@pytest.mark.parametrize("options", [(), ("--runner", "signoff worker")], ids=["here", "worker"])
def test_a_scope_is_asked_for_and_not_relied_on(me, answer, options):
    if checkup(me.run("doctor", "--json"))[1]["memory limit"]["status"] == "ok":
        pytest.skip("a cgroup is delegated already")
    manager = Manager(me, answer)
    gate = me.serve("--approve", "all", "--memory", "64M", *options, env=manager.env)
    hog = "import time\nheld = b'x' * (100 << 20)\ntime.sleep(20)"
    assert gate.submit(hog, lang="python")["stop_reason"] == "memory"
    request, = wait_for(lambda: manager.requests, "the request")
    launcher = int(re.search(rb"signoff-sandbox-(\d+)\.scope", request)[1])
    assert b"StartTransientUnit" in request and launcher != gate.process.pid
    assert re.search(b"PIDs\0\2au\0+\4\0\0\0" + re.escape(struct.pack("<I", launcher)), request)
    assert re.search(b"Delegate\0\1b\0+\1\0\0\0", request)
