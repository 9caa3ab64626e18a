"""What the gate does with a proposer at an awkward moment, or at a limit."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEADLINE, wait_for
from pipe_support import (RESTING_FILES, HandMadeCall, footprint, line, logged, next_line,
                          result_of, settles)

BUSY = "while :; do sleep 1; done"


def suspend(gate):
    gate.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: "(stopped)" in Path(f"/proc/{gate.process.pid}/status").read_text(), "a stop")


def test_a_stopping_gate_starts_nothing_that_was_on_its_way_in(me):
    gate = me.serve("--approve", "all")
    suspend(gate)
    gate.pipe(line(BUSY, inputs={"data": "described in a task"}))
    gate.process.send_signal(signal.SIGTERM)
    gate.process.send_signal(signal.SIGCONT)
    assert gate.process.wait(DEADLINE) == 0
    assert not gate.records("approved")
    assert "the gate is stopping" in gate.records("refused")[0]["message"]


def fill_the_inbox(gate):
    inbox = os.open(gate.inbox, os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(inbox, b"\n" * 4096)
    os.close(inbox)


def test_killed_clients_leave_no_files(me):
    project = me.write("project/data", "x" * 100_000).parent
    gate = me.serve("--workspace", project)
    event = me.write("event", json.dumps({"cwd": str(project), "tool_name": "Bash",
                                          "tool_input": {"command": ": " + "x" * 5000}}))
    suspend(gate)
    fill_the_inbox(gate)
    with open(event) as stdin:
        clients = [gate.start("submit", "-c", "1", "--input", project / "data"),
                   gate.start("hook", "claude", stdin=stdin), gate.start("wait", "some")]
    wait_for(lambda: len(set(os.listdir(gate.inbox.parent)) - RESTING_FILES) == 5, "their files")
    for client in clients:
        client.kill()
        client.wait(DEADLINE)
    gate.process.send_signal(signal.SIGCONT)
    settles(gate)
    assert gate.list() == []


def test_a_client_killed_while_its_inputs_are_stored_leaves_no_blob(me):
    gate = me.serve()
    blobs, drafts = gate.dir / "blobs", gate.dir / "blobs.new"
    blobs.mkdir(exist_ok=True)
    me.own(blobs)
    lock = os.open(blobs, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # as a prune does, so that nothing is moved into place
    client = gate.start("submit", "-c", "1", "--input", me.write("data", "x" * 100_000))
    wait_for(lambda: list(drafts.glob("*")), "a draft")
    client.kill()
    logged(gate, "its sender left")
    os.close(lock)
    wait_for(lambda: not list(drafts.glob("*")), "a sweep")
    assert list(blobs.iterdir()) == [] and gate.list() == []


def test_a_slow_client_keeps_its_files_for_as_long_as_it_lives(me):
    gate = me.serve("--approve", "all")
    slow, doomed, dead = (HandMadeCall(gate.inbox.parent).listen() for _ in range(3))
    for call in slow, doomed, dead:
        call.body.write_text('{"version": 1, "language": "sh"}\necho late')
        me.own(call.reply)
        me.own(call.body)
    dead.replies.close()
    wait_for(lambda: not dead.body.exists(), "a sweep")
    slow.announce()
    assert json.loads(next_line(slow.replies))["stdout"] == "late\n" and doomed.body.exists()
    slow.replies.close()
    doomed.replies.close()
    settles(gate)


def test_a_full_queue_stores_nothing_more_but_knows_an_id_again(me):
    gate = me.serve()
    gate.pipe("".join(line("true", id=f"job-{number}") for number in range(10_000)))
    large = me.write("large.sh", "true\n" * 10_000)
    done = gate.run("submit", large, "--input", large)
    assert done.returncode == 125 and "the queue is full" in done.stderr
    assert not list(gate.dir.glob("blobs/*"))
    assert gate.propose("true", "--id", "job-7") == "job-7"


def test_an_id_reused_on_the_pipe_does_not_pass_for_the_new_script(me):
    gate = me.serve("--approve", "all")
    gate.pipe(line("", id="answer") + line("echo 42", id="answer"))
    assert "notes" not in result_of(gate, "answer")
    gate.pipe(line("echo 48", id="answer"))
    done = gate.run("wait", "answer")
    assert done.stdout == "42\n" and "A later one was refused" in done.stderr


def tasks_of(gate):
    """The engine's forked copies that hold a large request."""
    rows = subprocess.run(["ps", "-o", "pid=,rss=,args=", "--ppid", str(gate.process.pid)],
                          capture_output=True, text=True).stdout.splitlines()
    return [int(pid) for pid, kilobytes, *words in map(str.split, rows)
            if "serve" in words and int(kilobytes) > 30_000]


@pytest.mark.parametrize("id_member", ['"id": "large"', r'"\u0069d" : "l\u0061rge"'])
def test_large_json_holds_up_only_the_requests_about_its_id(me, id_member):
    gate = me.serve()
    decoys = json.dumps({"x": {"id": "other"}, "y": '"id": "other"', "z": "\n" * 15_000_000})
    gate.pipe(f'{decoys[:-1]}, "code": "echo 1", "language": "sh", {id_member}}}\n')
    (parser,) = wait_for(lambda: tasks_of(gate), "a task")
    os.kill(parser, signal.SIGSTOP)
    gate.pipe(line("echo 2", id="large"))
    assert gate.propose("true", "--id", "other") == "other"
    assert [row["id"] for row in gate.list()] == ["other"] and not gate.records("refused")
    os.kill(parser, signal.SIGCONT)
    assert gate.run("withdraw", "large").stdout == "withdrew large\n"
    assert gate.show("large")["status"] == "withdrawn"
    assert "already used for other content" in gate.records("refused")[0]["message"]


@pytest.mark.parametrize("fence", ["", "```"])
def test_large_json_is_read_and_refused_as_small_json_is(me, fence):
    gate = me.serve("--approve", "all")
    data = {"data": "x" * 1_000_000}
    for id, text in [("sound", line("wc -c < data", id="sound", inputs=data)),
                     ("odd", line("true", id="odd", inputs=data, language="cobol", name="n")),
                     ("broken", line("true", id="broken", inputs=data)[:-2] + ",}\n")]:
        gate.pipe(f"{fence}\n{text}{fence}\n")
        logged(gate, f'"{id}"')
    assert gate.run("wait", "sound").stdout == "1000000\n"
    assert "unknown language" in gate.run("wait", "odd").stderr
    assert "bad JSON" in gate.run("wait", "broken").stderr
    assert gate.records("refused")[0]["name"] == "n"


def test_a_cancelled_run_says_why_and_may_be_withdrawn_twice(me):
    gate = me.serve("--approve", "all")
    stopped, withdrawn = gate.propose(BUSY), gate.propose(BUSY)
    gate.run("stop", stopped, check=True)
    assert "cancelled: the operator stopped it" in gate.run("wait", stopped).stderr
    for _ in range(2):
        assert gate.run("withdraw", withdrawn).stdout == f"cancelled {withdrawn}\n"


def test_those_who_wait_for_large_files_share_them(me):
    gate = me.serve("--approve", "all")
    id = gate.propose("seq 500000 > numbers")
    gate.reaches(id, "held")
    waits = [gate.start("wait", id, "--out", f"out-{number}") for number in range(3)]
    for wait in waits:
        assert "waiting for a person" in next_line(wait.stderr)
    waits.pop().kill()
    gate.run("keep", id, check=True)
    numbers = "".join(f"{number + 1}\n" for number in range(500_000))
    for number, wait in enumerate(waits):
        assert wait.wait(DEADLINE) == 0
        assert (me.home / f"out-{number}/numbers").read_text() == numbers


def test_proposers_that_never_take_their_files_cannot_use_up_the_descriptors(me):
    gate = me.serve("--approve", "all", "--changes", "keep",
                    wrapper=["prlimit", "--nofile=128:128"])
    id = gate.submit("seq 100000 > numbers")["id"]
    resting = footprint(gate)["descriptors"]
    calls = [HandMadeCall(gate.inbox.parent).listen() for _ in range(70)]
    for call in calls:
        me.own(call.reply)
        call.announce(kind="wait", id=id, wants_files=True)
    assert "too many proposers" in calls[-1].answer()["refusal"]
    logged(gate, "too many proposers")
    assert json.loads(next_line(calls[0].replies))["attachment"] > 500_000
    assert footprint(gate)["descriptors"] <= resting + 128 // 2 + 8
    assert gate.list()[0]["id"] == id
    for call in calls:
        call.replies.close()
