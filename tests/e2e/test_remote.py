"""Remote workers, with local commands as runners. tests/remote has sshd and Slurm."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import wait_for

WORKER = "signoff worker"
# Passes a real worker's messages on, after the Python in argv[1] has had its way with each.
MEDDLER = """
import json, subprocess, sys
source = subprocess.Popen(["signoff", "worker"], stdout=subprocess.PIPE).stdout
for line in source:
    message = json.loads(line)
    data = source.read(message.get("attachment", 0))
    exec(sys.argv[1])
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\\n" + data)
    sys.stdout.flush()
"""


def serve(user, runner, *options):
    return user.serve("--approve", "all", "--runner", runner, *options,
                      env={"TMPDIR": str(user.folder("spool"))})


def meddling(user, change):
    return shlex.join(["python3", str(user.write("meddler.py", MEDDLER)), change])


def find_process(word):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes().split(b"\0"):
                return int(path.parent.name)
        except OSError:
            pass
    return None


def rare_seconds():
    return f"120.{int.from_bytes(os.urandom(6), 'big')}"


def start_sleeper(gate):
    """Proposes a long script, and returns its id and a word by which to find its process."""
    word = rare_seconds()
    id = gate.propose(f"sleep {word}")
    wait_for(lambda: find_process(word), "the script")
    return id, word


def test_inputs_travel_and_output_and_files_come_back(user):
    data = user.write("in.bin", bytes(range(256)) * 4096)
    gate = serve(user, WORKER, "--changes", "keep", "--env", "WORD=set")
    code = r'cp in.bin out.bin; printf "\377\0$1$WORD"; echo err >&2; exit 3'
    done = gate.run("submit", "--lang", "sh", "-c", code, "--input", data, "--out",
                    user.folder("out"), "--", "a b", text=False)
    assert (done.returncode, done.stdout) == (3, b"\xff\0a bset") and b"err\n" in done.stderr
    assert (user.home / "out/out.bin").read_bytes() == data.read_bytes()
    assert not list((user.home / "spool").iterdir())


def test_only_a_workspaces_visible_files_travel(user):
    project = user.write("project/sub/old", "old\n").parents[1]
    user.write("project/sub/.env", "CANARY")
    wire = user.home / "wire"
    gate = serve(user, f"sh -c 'tee {wire} | {WORKER}'", "--workspace", project)
    id = gate.propose("pwd; ls -A; mv old new", cwd=project / "sub")
    assert gate.reaches(id, "held", "done", "error")["stdout"] == f"{project}/sub\nold\n"
    assert (project / "sub/old").exists()
    gate.run("keep", id, check=True)
    assert sorted(os.listdir(project / "sub")) == [".env", "new"]
    assert b"old\n" in wire.read_bytes() and b"CANARY" not in wire.read_bytes()


def test_scratch_layers_and_sessions_travel(me):
    project = me.write("project/build/stale", "").parents[1]
    gate = serve(me, WORKER, "--workspace", project, "--scratch", "build", "--sessions")
    for code in ("cd build; rm stale; touch fresh; echo kept > /tmp/note", "ls; cat /tmp/note"):
        result = gate.submit(code, "--session", "one", cwd=project)
    assert result["stdout"] == "fresh\nkept\n"


def test_a_workspace_over_the_limit_is_refused(me):
    with me.write("project/large", "").open("wb") as file:
        file.writelines(b"x" * (1 << 20) for _ in range(257))
    result = serve(me, WORKER, "--workspace", me.home / "project").submit(":")
    assert result["status"] == "error" and "over 256M" in result["message"]


def test_limits_hold_on_the_worker(me):
    gate = serve(me, WORKER, "--output", "1k")
    assert gate.submit("sleep 60", "--timeout", "0.1")["stop_reason"] == "timeout"
    assert gate.submit("head -c 100000 /dev/zero")["dropped_bytes"] == 100000 - 1024


def test_cancellation_reaches_the_worker(me):
    gate = serve(me, WORKER)
    id, word = start_sleeper(gate)
    gate.run("stop", id, check=True)
    result = gate.reaches(id, "done", "error")
    assert result["stop_reason"] == "cancelled" and "did not confirm" not in json.dumps(result)
    assert not find_process(word)


def test_a_job_still_in_a_queue_can_be_cancelled(me):
    gate = serve(me, "sleep 120")
    id = gate.propose(":")
    gate.reaches(id, "running")
    gate.run("stop", id, check=True)
    assert gate.reaches(id, "done", "error")["stop_reason"] == "cancelled"


def test_the_engines_death_ends_the_workers_run(me):
    gate = serve(me, WORKER)
    _, word = start_sleeper(gate)
    gate.kill()
    wait_for(lambda: not find_process(word) and not list((me.home / "spool").iterdir()))


def test_a_lost_worker_is_an_error_and_is_not_tried_again(me):
    starts = me.home / "starts"
    gate = serve(me, f"sh -c 'echo $$ >> {starts}; exec {WORKER}'")
    id, word = start_sleeper(gate)
    os.kill(int(starts.read_text()), signal.SIGKILL)
    assert "worker was lost" in gate.reaches(id, "error")["message"]
    wait_for(lambda: not find_process(word))
    assert len(starts.read_text().split()) == 1
    assert gate.submit("echo next")["stdout"] == "next\n"
    assert not list((me.home / "spool").iterdir())


@pytest.mark.parametrize("runner, words", [
    ("sh -c 'echo no route >&2; exit 255'", "exited with status 255; no route"),
    ("no-such-runner", "cannot start no-such-runner"),
    (f"sh -c 'echo Welcome; exec {WORKER}'", "other than a worker's greeting"),
    ("cat", "out of turn"),
    (f"{WORKER} --interpreter sh=/missing", "on the worker: --interpreter sh=/missing"),
])
def test_a_broken_runner_is_explained(me, runner, words):
    result = serve(me, runner).submit(":")
    assert result["status"] == "error" and words in result["message"]


@pytest.mark.parametrize("change, words", [
    ("message['version'] = '99.0'", "version mismatch: the worker is signoff 99.0"),
    ("message['protocol'] = 99", "(protocol 99)"),
    ("if 'report' in message: message['report']['exit_code'] = 1000", "out of range"),
    ("if 'report' in message: message['out'] = 'x' * 5000", "over the limit"),
    ("if data: message['attachment'] = 1 << 50", "over the limit"),
    ("data = data.replace(b'aa/bb', b'../bb')", "../bb"),
    ("data = data.replace(b'aaaa', b'.git')", ".git/hook is read-only"),
])
def test_what_a_worker_sends_is_not_trusted(me, change, words):
    project = me.write("project/.git/HEAD", "").parents[1]
    gate = serve(me, meddling(me, change), "--workspace", project, "--changes", "keep", "--show",
                 ".git", "--output", "1k")
    result = gate.submit("mkdir aa aaaa; touch aa/bb aaaa/hook", cwd=project)
    assert result["status"] == "error" and words in result["message"]
    assert [path.name for path in project.rglob("*")] == [".git", "HEAD"]
    assert not (me.home / "bb").exists()


def test_a_worker_names_an_engine_of_another_version_and_needs_a_job(me):
    hello = json.dumps({"type": "hello", "protocol": 1, "version": "99.0"}) + "\n"
    assert "the engine is signoff 99.0" in me.run("worker", input=hello).stdout
    for text, words in (("", "no job came"), ("echo hi\n", "cannot read a job")):
        done = me.run("worker", input=text)
        assert done.returncode == 125 and words in done.stderr


def test_a_worker_cannot_remove_a_read_only_path_with_its_folder(me):
    head = me.write("project/sub/.git/HEAD", "")
    project = me.write("project/aaa", "").parent
    gate = serve(me, meddling(me, "data = data.replace(b'aaa', b'sub')"), "--workspace", project,
                 "--changes", "keep", "--show", ".git")
    result = gate.reaches(gate.propose("rm aaa", cwd=project), "held", "done", "error")
    assert [bool(change.get("skipped")) for change in result["changes"]] == [True] * 3
    assert head.exists()


def test_a_workers_own_records_and_settings_stay_hidden(me):
    far = me.write("far/data", "data\n").parent
    me.write("far/.local/state/signoff/one/audit.jsonl", "CANARY")
    me.write("far/.config/signoff/config.json", "CANARY")
    gate = serve(me, f"env HOME={far} {WORKER} --expose {far}")
    assert gate.submit(f"find {far} -type f -exec cat {{}} +")["stdout"] == "data\n"
