"""What cannot be stored is refused alone, and a full state disk can be freed."""

import json
import os
from pathlib import Path

import pytest
from harness import wait_for
from logs import sha256
from trees import APPROVE, KEEP, project, texts

COUNT = "".join(f"{n}\n" for n in range(1, 20001))


class SmallDisk:
    """16 MiB, in a namespace in which all of the user's signoff commands then run."""

    def __init__(self, user):
        self.user = user
        self.path = user.folder("disk")
        holder = user.spawn(
            ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
             f"mount -t tmpfs -o size=16m disk {self.path} && echo mounted && exec cat"], stdin=-1)
        assert holder.stdout.readline(), holder.stderr.read()
        self.outside = Path(f"/proc/{holder.pid}/root{self.path}")
        self.state = self.outside / "state"
        user.binary = str(user.write("signoff", (
            f"#!/bin/sh\nexec nsenter --target {holder.pid} --user --mount --preserve-credentials "
            f'--wd="$PWD" {user.binary} "$@"\n'), 0o755))

    def serve(self, *options):
        return self.user.serve(*options, dir=self.path / "state")

    def free(self):
        status = os.statvfs(self.outside)
        return status.f_bavail * status.f_frsize

    def fill(self):
        self.user.call(["sh", "-c", f"cat /dev/zero >>{self.outside}/filler"])
        assert self.free() == 0

    def files(self):
        return {str(path.relative_to(self.state)) for path in self.state.rglob("*")
                if path.is_file()}


@pytest.fixture
def disk(me):
    return SmallDisk(me)


def add_old_blobs(user, state, count):
    blobs = {sha256(b"%d" % number): b"%d" % number for number in range(count)}
    for name, content in blobs.items():
        os.utime(user.write(f"old/{name}", content), (1, 1))
    user.call(["cp", "-rpT", "old", state / "blobs"], check=True)
    return list(blobs)


def check_only_the_changes_were_refused(gate, result, cause):
    assert (result["status"], result["changes_status"]) == ("done", "refused"), result
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (3, COUNT, "oh\n")
    assert cause in result["message"]
    told = gate.run("log", result["id"], check=True).stdout
    assert "exit 3" in told and cause in told
    gate.run("log", "verify", check=True)


def test_too_many_files_cost_only_the_changes(me):
    top = project(me)
    gate = me.serve("--workspace", top, *KEEP)
    result = gate.submit("seq 100001 | xargs touch; seq 20000; echo oh >&2; exit 3")
    check_only_the_changes_were_refused(gate, result, "over 100000 files")
    assert not list(top.iterdir()) and not list(gate.dir.glob("held/*"))


@pytest.mark.parametrize("is_full", [False, True])
def test_changes_that_do_not_fit_cost_nothing_else(me, disk, is_full):
    top = project(me, {"a": "1"})
    gate = disk.serve("--workspace", top, *KEEP)
    before = disk.files()
    if is_full:
        disk.fill()
    result = gate.submit("echo 2 >a; head -c 20M /dev/urandom >b; seq 20000; echo oh >&2; exit 3")
    check_only_the_changes_were_refused(gate, result, "space")
    assert texts(top) == {"a": "1"}
    assert [name.split("/")[0] for name in disk.files() - before] == ["blobs"]


def test_output_that_does_not_fit_keeps_its_ends(disk):
    gate = disk.serve(*APPROVE, "--output", "8M")
    disk.fill()
    result = gate.submit("seq 500000; exit 3")
    assert result["exit_code"] == 3 and result["dropped_bytes"] > 3_000_000
    assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n500000\n")
    assert "first and last" in str(result["notes"])


@pytest.mark.parametrize("running", [False, True])
def test_a_prune_frees_a_full_disk(me, disk, running):
    gate = disk.serve("--workspace", project(me), *KEEP)
    for number in range(3):
        kept = gate.submit(f"seq {number} 100000; head -c 1M /dev/urandom >{number}")
        assert kept["changes_status"] == "kept"
    add_old_blobs(me, disk.state, 100)  # Their record cannot fit in the log's last block.
    disk.fill()
    if not running:
        gate.close()
        disk.fill()
    pruned = gate.run("log", "prune", "--json", "--older-than", "0", check=True)
    assert json.loads(pruned.stdout)["removed"] == 103
    assert disk.free() > 4 << 20
    if not running:
        gate.open()
    assert gate.submit("echo again >a")["changes_status"] == "kept"
    gate.run("log", "verify", check=True)


def test_records_never_take_the_room_that_a_prune_needs(disk):
    gate = disk.serve(*APPROVE)
    gate.submit("seq 100000")
    disk.fill()
    for _ in range(500):
        done = gate.run("submit", "--lang", "sh", "-c", "echo ran; #" + "x" * 3000)
        if done.returncode != 0:
            break
    assert not done.stdout and "log prune" in done.stderr, done
    for _ in range(500):
        gate.run("submit", "--no-wait", "--lang", "sh", "-c", "#" * 3000)
        if gate.process.poll() is not None:
            break
    assert gate.process.poll() and "log prune" in gate.printed()
    gate.kill()
    disk.fill()
    gate.run("log", "prune", "--older-than", "0", check=True)
    gate.open()
    assert gate.submit("echo ran")["stdout"] == "ran\n"
    gate.run("log", "verify", check=True)


def test_a_prune_of_many_batches_logs_each_blob_and_spares_what_is_open(me):
    gate = me.serve()
    waiting = gate.propose("echo ran; #" + "x" * 5000)
    old = add_old_blobs(me, gate.dir, 600)
    gate.run("log", "prune", "--older-than", "0", check=True)
    batches = [record["blobs"] for record in gate.records("pruned")]
    assert len(batches) > 1 and sorted(sum(batches, [])) == sorted(old)
    assert len(list(gate.dir.glob("blobs*/*"))) == 1
    gate.run("approve", waiting, check=True)
    assert gate.json("wait", waiting)["stdout"] == "ran\n"


@pytest.mark.parametrize("mode", ["review", "later"])
def test_a_full_disk_loses_none_of_a_sessions_work(me, disk, mode):
    top = project(me)
    gate = me.serve("--workspace", top, *APPROVE, "--sessions", "--changes", mode, "--disk", "8M",
                    dir=disk.path / "state")
    code = ("seq 200000 >work; echo $((1000 * 77))-written; "
            "until [ -e /tmp/go ]; do sleep 0.01; done")
    id = gate.propose(code, "--session", "s")
    wait_for(lambda: "77000-written" in gate.run("show", id).stdout, "the write")
    (tmp,) = disk.state.glob("sessions/*/tmp")
    me.call(["sh", "-c", f"cat /dev/zero >{disk.outside}/filler"])
    me.call(["touch", tmp / "go"], check=True)
    assert gate.json("wait", id)["status"] == "done"
    for row in gate.list():
        gate.run("keep", row["id"])
    assert not texts(top)
    (disk.outside / "filler").unlink()
    gate.reaches(gate.propose(":", "--session", "s"), "held", "done")
    (id,) = [row["id"] for row in gate.list() if row["status"] == "held"]
    gate.run("keep", id, check=True)
    assert len(texts(top)["work"].split()) == 200000
