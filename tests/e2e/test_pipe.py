"""The named pipe itself: plain writers, broken ones, and many at once."""

import contextlib
import hashlib
import json
import os
import random
import signal
from pathlib import Path

import pytest
from harness import DEADLINE, wait_for
from pipe_support import (HandMadeCall, approve_and_wait, footprint, line, logged, raw_scripts,
                          result_of, settles, waiting_id)

LEAK_RUNS = int(os.environ.get("SIGNOFF_LEAK_RUNS", 30))


@pytest.fixture
def gate(me):
    return me.serve("--approve", "all")


def writer(gate):
    return open(gate.inbox, "wb", buffering=0)


def stopped(gate):
    gate.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, gate.process.pid, os.WSTOPPED)


def test_echo_and_cat(user):
    gate = user.serve("--approve", "all")
    user.write("job.py", "import sys\nprint('raw')\n")
    script = """echo '{"code":"print(6*7)","id":"one"}' > "$1"; cat job.py > "$1" """
    user.call(["sh", "-c", script, "sh", gate.inbox], check=True)
    assert result_of(gate, "one")["stdout"] == "42\n"
    [raw] = raw_scripts(gate, 1)
    assert gate.show(raw)["status"] == "pending"
    assert approve_and_wait(gate, raw)["stdout"] == "raw\n"
    assert {record["uid"] for record in gate.records("proposed")} == {user.uid}


def test_proposals_as_people_save_them(gate):
    fields = {"code": "\ufeff```py\r\nprint(open('a').read())\r\n```", "unknown": [{}],
              "inputs": {"a": "é"}}
    spellings = [
        lambda fields: json.dumps(fields),
        lambda fields: "\ufeff" + json.dumps(fields, indent=2).replace("\n", "\r\n") + "\r\n",
        lambda fields: "\n" + json.dumps({**fields, "language": "Python3"}, ensure_ascii=False),
        lambda fields: f"```json\n{json.dumps(fields, indent=2)}\n```\n",
    ]
    for number, spell in enumerate(spellings):
        gate.pipe(spell({**fields, "id": f"saved-{number}"}))
        assert result_of(gate, f"saved-{number}")["stdout"] == "é\n"
    tidy = hashlib.sha256(b"print(open('a').read())\n").hexdigest()
    assert [tidy in json.dumps(record) for record in gate.records("proposed")] == [True] * 4


@pytest.mark.parametrize("text", ['{"code": "echo one\necho two", "id": "broken"}\n',
                                  '// a comment\n{"code": "echo one", "id": "broken"}\n'])
def test_broken_json_is_an_error_that_its_proposer_can_read(gate, text):
    gate.pipe(text)
    logged(gate, "bad JSON")
    result = gate.json("wait", "broken")
    assert result["status"] == "error" and "line 1" in result["message"]
    assert gate.run("wait", "broken").returncode == 125
    assert gate.records("proposed") == []


def test_wait_may_follow_a_long_write_at_once(me):
    gate = me.serve("--dry-run")
    call = HandMadeCall(gate.inbox.parent).listen()
    me.own(call.reply)
    with writer(gate) as batch:
        before = gate.inbox.stat().st_ino
        batch.write(b"{")
        wait_for(lambda: gate.inbox.stat().st_ino != before, "a fresh inbox")
        stopped(gate)
        batch.write("".join(line(":", id=f"n{number}") for number in range(400))[1:-1].encode())
    call.announce(kind="wait", id="n399")
    gate.process.send_signal(signal.SIGCONT)
    assert call.answer()["status"] == "rejected"


def test_a_slow_script_that_holds_json_is_not_split(gate):
    with writer(gate) as slow:
        before = gate.inbox.stat().st_ino
        slow.write(b"{ cat; } <<END\n" + line("echo no").encode())
        wait_for(lambda: gate.inbox.stat().st_ino != before, "a fresh inbox")
        gate.pipe(line("echo json", id="later"))
        assert result_of(gate, "later")["stdout"] == "json\n"
        gate.pipe("#!/bin/sh\necho other\n")
        [other] = raw_scripts(gate, 1)
        assert gate.submit("echo client")["stdout"] == "client\n"
        slow.write(b"END\n")
    assert approve_and_wait(gate, raw_scripts(gate, 2)[1])["stdout"] == line("echo no")
    assert approve_and_wait(gate, other)["stdout"] == "other\n"


@pytest.mark.parametrize("dies", [True, False], ids=["dead", "stalled"])
def test_a_line_right_behind_half_a_script_is_not_swallowed(gate, dies):
    stopped(gate)
    with writer(gate) as first:
        first.write(b"#!/bin/sh\necho ha")
        if dies:
            first.close()
        gate.pipe(line("echo json", id="behind"))
        gate.process.send_signal(signal.SIGCONT)
        assert result_of(gate, "behind")["stdout"] == "json\n"
        if not dies:
            first.write(b"lf")
    assert approve_and_wait(gate, *raw_scripts(gate, 1))["stdout"] == ("ha\n" if dies else "half\n")


def test_a_writer_that_only_holds_the_pipe_open_harms_nothing(gate):
    with writer(gate) as holder:
        gate.pipe("#!/bin/sh\necho raw\n")
        assert approve_and_wait(gate, *raw_scripts(gate, 1))["stdout"] == "raw\n"
        holder.write(line("echo still here", id="holder").encode())
        assert result_of(gate, "holder")["stdout"] == "still here\n"


def test_rubbish_harms_nothing(me):
    gate = me.serve("--approve", "all", env={"ASAN_OPTIONS": "quarantine_size_mb=8"})
    rubbish = random.Random(1).randbytes(1 << 20)
    before = footprint(gate)["memory"]
    with writer(gate) as flood:
        for _ in range(200):
            flood.write(rubbish)
        assert gate.submit("echo well")["stdout"] == "well\n"
        assert footprint(gate)["memory"] - before < 100 << 20
    logged(gate, "limit of 4 MiB")
    gate.pipe(rubbish[:1000])
    logged(gate, "NUL")
    gate.pipe('{"code": ":", "deep": ' + "[" * 5000 + "]" * 5000 + "}\n")
    logged(gate, "32 deep")
    assert len(gate.records("proposed")) == 1


def test_a_client_gets_through_a_full_pipe(gate):
    stopped(gate)
    with writer(gate) as filler:
        os.set_blocking(filler.fileno(), False)
        while filler.write(b"\n" * 4096):
            pass
        proposer = gate.start("submit", "--lang", "sh", "-c", "echo through")
        wait_for(lambda: list(gate.inbox.parent.glob("*.reply")), "the call")
    gate.process.send_signal(signal.SIGCONT)
    assert proposer.communicate(timeout=DEADLINE)[0] == "through\n"


def test_a_writer_waits_for_the_next_engine(me, gate):
    gate.close()
    early = me.spawn(["sh", "-c", 'echo "$1" > "$2"', "sh", line(":", id="early"), gate.inbox])
    gate.open()
    assert result_of(gate, "early")["status"] == "done" and early.wait(DEADLINE) == 0


def test_a_proposer_that_stops_reading_blocks_nobody(gate):
    deaf = HandMadeCall(gate.inbox.parent).listen()
    deaf.announce(code="seq 100000", language="sh", id="deaf")
    assert result_of(gate, "deaf")["status"] == "done"
    assert gate.submit("echo next")["stdout"] == "next\n"
    assert deaf.answer()["stdout"].endswith("\n99999\n100000\n")


def test_a_call_makes_no_inode(gate):
    def pipes():
        settles(gate)
        return {path.stat().st_ino for path in gate.inbox.parent.glob(".spare-*")}

    # Held, so that a new pipe cannot be given an old one's number.
    held = [os.open(path, os.O_PATH) for path in gate.inbox.parent.glob(".spare-*")]
    before = pipes()
    for number in range(3):
        assert gate.submit(f"echo {number}")["stdout"] == f"{number}\n"
        assert pipes() == before != set()
    for pipe in held:
        os.close(pipe)


@pytest.mark.parametrize("keeps", ["reader", "writer"])
def test_a_spare_pipe_that_someone_has_open_is_not_used(gate, keeps):
    with contextlib.ExitStack() as stack:
        for path in gate.inbox.parent.glob(".spare-*"):
            reader = stack.enter_context(open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb"))
            with open(path, "wb", buffering=0) as old:
                old.write(b'{"last": true, "status": "done", "stdout": "stale"}\n')
                if keeps == "writer":
                    stack.callback(os.close, os.dup(old.fileno()))
                    reader.close()
        assert gate.submit("echo fresh")["stdout"] == "fresh\n"


def test_another_version_of_the_client_is_named(gate):
    call = HandMadeCall(gate.inbox.parent).listen()
    call.announce(version=2, code=":")
    assert "another version" in json.dumps(call.answer())


def test_waiting_proposers_cannot_use_up_the_descriptors(me):
    gate = me.serve(wrapper=["prlimit", "--nofile=128:128"])
    first = gate.start("submit", "--lang", "sh", "-c", "echo first")
    id = waiting_id(first)
    calls = [HandMadeCall(gate.inbox.parent).listen() for _ in range(150)]
    for call in calls:
        me.own(call.reply)
        call.announce(kind="wait", id=id)
    assert "too many proposers" in calls[-1].answer()["refusal"]
    gate.run("approve", id, check=True)
    assert first.communicate(timeout=DEADLINE)[0] == "first\n"
    assert all(call.answer() for call in calls[:-1])


def test_a_hundred_proposers_at_once(me, gate):
    sizes = [round(10 * 100_000 ** (number / 99)) for number in range(100)]
    scripts = [f"echo {number} #".ljust(size, "abcdefghij"[number % 10])
               for number, size in enumerate(sizes)]
    paths = [me.write(f"{number}.sh", script) for number, script in enumerate(scripts)]
    with writer(gate) as stalled:
        stalled.write(b'{"code": "half')
        proposers = [gate.start("submit", "--json", path) for path in paths]
        results = [json.loads(each.communicate(timeout=DEADLINE)[0]) for each in proposers]
    records = {record["id"]: json.dumps(record) for record in gate.records("proposed")}
    assert len(records) == 100
    for number, (script, result) in enumerate(zip(scripts, results)):
        assert result["stdout"] == f"{number}\n"
        assert hashlib.sha256(script.encode()).hexdigest() in records[result["id"]]
    settles(gate)


def test_many_runs_leak_nothing(me):
    """`make test-leaks` makes it ten thousand."""
    gate = me.serve("--approve", "all", "--changes", "keep")
    me.write("data", "1")
    kinds = [
        ["-c", "echo out; echo err >&2; exit 3"],
        ["-c", "sleep 100 >/dev/null 2>&1 & : #" + "x" * 5000],
        ["-c", "cp data copy", "--input", "data", "--out", "out"],
    ]

    def work(runs):
        for number in range(runs):
            done = gate.run("submit", "--lang", "sh", *kinds[number % len(kinds)])
            assert done.returncode in (0, 3), done.stderr
            if number % 10 == 0:
                assert gate.run("submit", "--lang", "cobol", "-c", ":").returncode == 125

    def at_rest():
        """The engine keeps two sandboxes ready after runs in quick succession, and else one."""
        for _ in range(2):
            gate.submit("sleep 0.05")
        seen = []
        return wait_for(lambda: seen.append(footprint(gate)) or seen[-3:].count(seen[-1]) == 3
                        and seen[-1], "the engine to rest")

    work(LEAK_RUNS // 10)
    before = at_rest()
    work(LEAK_RUNS)
    at_rest()
    for part in ("descriptors", "processes", "mounts"):
        wait_for(lambda: footprint(gate)[part] <= before[part], f"{part} to fall to {before}")
    settles(gate)
    after = at_rest()
    print(before, after)
    # A sanitizer holds on to freed memory, and reports leaks itself.
    if b"__asan_init" not in Path(me.binary).read_bytes():
        assert after["memory"] - before["memory"] < (1 << 20) + 200 * LEAK_RUNS
