"""The main job through `serve`: propose, read, decide, run, record."""

import hashlib
import json
import signal
from datetime import datetime

import pytest
from harness import DEADLINE, wait_for

UPLOAD = "import urllib.request\nurllib.request.urlopen('https://reports.example/')\n"
BUSY = "echo started; while :; do sleep 1; done"


def events(gate, id):
    return [record["event"] for record in gate.records() if record.get("id") == id]


def only_pending(gate):
    (result,) = wait_for(lambda: [r for r in gate.list() if r["status"] == "pending"])
    return result


def test_an_approved_script_gives_its_output_and_status(user):
    gate = user.serve()
    proposer = gate.start("submit", "--lang", "python", "--name", "hello.py", "-c",
                          "import sys; print('out'); print('err', file=sys.stderr); sys.exit(3)")
    id = only_pending(gate)["id"]
    assert "hello.py" in gate.run("list").stdout
    assert "1 | import sys" in gate.run("show", id).stdout
    assert events(gate, id) == ["proposed"]
    gate.run("approve", id[:5], check=True)
    out, err = proposer.communicate(timeout=DEADLINE)
    assert (proposer.returncode, out) == (3, "out\n") and "err\n" in err
    assert events(gate, id) == ["proposed", "approved", "finished"]
    (approval,) = gate.records("approved")
    assert approval["by"].startswith("operator:") and approval["uid"] == user.uid
    assert gate.records("finished")[0]["stdout"]["sha256"] == hashlib.sha256(b"out\n").hexdigest()


@pytest.mark.parametrize("options", [(), ("--runner", "signoff worker")])
def test_a_script_begins_only_once_its_approval_is_synced(me, options):
    delay = 0.4
    slow_disk = ["strace", "-D", "-o", "/dev/null", "-e", "trace=fdatasync",
                 "-e", f"inject=fdatasync:delay_enter={delay}s"]
    gate = me.serve("--approve", "all", *options, wrapper=slow_disk,
                    env={"ASAN_OPTIONS": "detect_leaks=0"})
    began = float(gate.submit("date +%s.%N")["stdout"])
    written = datetime.fromisoformat(gate.records("approved")[0]["time"].replace("Z", "+00:00"))
    assert began >= written.timestamp() + delay


def test_a_rejection_tells_its_reason_and_is_final(user):
    gate = user.serve()
    id = gate.propose(UPLOAD, lang="python")
    assert "network" in {flag["category"] for flag in gate.show(id)["flags"]}
    gate.run("reject", id, "-m", "no uploads", check=True)
    waited = gate.run("wait", id)
    assert waited.returncode == 126 and "no uploads" in waited.stderr
    late = gate.run("approve", id)
    assert late.returncode == 125 and "already rejected" in late.stderr
    assert events(gate, id) == ["proposed", "rejected"]


def test_an_edit_is_scanned_again_and_voids_the_old_digest(me):
    gate = me.serve()
    id = gate.propose(UPLOAD, lang="python")
    before = gate.show(id)
    gate.run("edit", id, "-", input="print('edited')\r\n", check=True)
    after = gate.show(id)
    assert before["flags"] and (after["status"], after["flags"]) == ("pending", [])
    assert "has changed" in gate.run("approve", id, "--digest", before["digest"]).stderr
    gate.run("approve", id, "--digest", after["digest"], check=True)
    result = gate.json("wait", id)
    assert result["stdout"] == "edited\n" and "+print('edited')\n" in result["edit"]


def test_the_digest_covers_all_that_bears_on_the_run(me):
    gate = me.serve()
    one, other = me.write("one/data", "1"), me.write("other/data", "2")
    variants = [(), ("--", "x"), ("--host", "a.test"), ("--timeout", "999"), ("--memory", "9G"),
                ("--input", one), ("--input", other), ("--lang", "bash"), ("--name", "Makefile")]
    digests = [gate.show(gate.propose("true", *words))["digest"] for words in variants]
    assert len(set(digests)) == len(variants)
    assert gate.show(gate.propose("true"))["digest"] == digests[0]


def test_a_revision_is_compared_with_what_the_operator_saw(me):
    gate = me.serve()
    seen = gate.propose("echo 1\n", "--name", "job.sh")
    gate.run("show", seen, check=True)
    gate.propose("echo 2\n", "--name", "job.sh")
    third = gate.propose("echo 3\n", "--name", "job.sh")
    assert (gate.show(third)["previous_id"], gate.show(third)["revision"]) == (seen, 3)
    assert "| -echo 1\n" in gate.run("show", third).stdout


def test_an_unnamed_script_revises_only_one_that_is_mostly_the_same(me):
    gate = me.serve()
    lines = "".join(f"echo {n}\n" for n in range(9))
    first = gate.propose(lines, "--agent", "one")
    assert gate.show(gate.propose(lines + "date\n", "--agent", "one"))["previous_id"] == first
    assert "previous_id" not in gate.show(gate.propose(lines, "--agent", "two"))
    assert "previous_id" not in gate.show(gate.propose("ls\n", "--agent", "two"))


def test_a_raw_script_goes_to_a_person_under_any_policy(user):
    gate = user.serve("--approve", "all")
    gate.pipe(json.dumps({"code": "print(6 * 7)", "language": "py", "id": "line"}) + "\n")
    assert gate.json("wait", "line")["stdout"] == "42\n"
    gate.pipe("#!/bin/sh\necho raw\n")
    id = only_pending(gate)["id"]
    gate.run("approve", id, check=True)
    assert gate.run("wait", id).stdout == "raw\n"


def test_unflagged_asks_only_about_flags_and_grants(me):
    gate = me.serve("--approve", "unflagged")
    assert gate.submit("echo hi")["decided_by"] == "policy:unflagged"
    for id in (gate.propose(UPLOAD, lang="python"), gate.propose("true", "--host", "a.test"),
               gate.propose("true", "--timeout", "9999")):
        assert gate.show(id)["status"] == "pending"


def test_a_policy_never_raises_a_limit(me):
    result = me.serve("--approve", "all", "--timeout", "0.3").submit(BUSY, "--timeout", "999")
    assert result["stop_reason"] == "timeout"
    assert any("Only a person can raise" in note for note in result["notes"])


def test_a_dry_run_flags_logs_and_rejects(me):
    gate = me.serve("--dry-run", "--approve", "all")
    result = gate.submit(UPLOAD, lang="python")
    assert (result["status"], result["decided_by"]) == ("rejected", "policy:dry-run")
    assert result["flags"] and events(gate, result["id"]) == ["proposed", "rejected"]


def test_policy_rules_reject_with_their_message(me):
    rules = [{"category": "network", "action": "reject", "message": "we work offline"}]
    me.write(".config/signoff/config.json", json.dumps({"approve": "all", "policy": rules}))
    gate = me.serve()
    result = gate.submit(UPLOAD, lang="python")
    assert (result["decided_by"], result["message"]) == ("policy:rule:network", "we work offline")
    assert gate.records("rejected")[0]["uid"] == me.uid


def test_expiry_is_not_a_rejection(me):
    done = me.serve("--expire", "0.1").run("submit", "--json", "-c", "echo hi")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (126, "expired")


def test_the_operator_can_stop_a_run_and_jobs_take_turns(user):
    gate = user.serve("--approve", "all", "--jobs", "1")
    first, second, third = (gate.propose(code) for code in (BUSY, "echo no", "echo yes"))
    wait_for(lambda: "| started" in gate.run("show", first).stdout, "live output")
    gate.run("stop", second, check=True)
    assert gate.show(third)["status"] == "running"
    gate.run("stop", first, "-m", "too slow", check=True)
    results = [gate.json("wait", id) for id in (first, second, third)]
    assert [(r["stop_reason"], r["stdout"]) for r in results] == [
        ("cancelled", "started\n"), ("cancelled", ""), ("exit", "yes\n")]
    assert results[0]["message"] == "too slow"


def test_a_restart_keeps_the_queue_and_never_runs_anything_again(me):
    gate = me.serve()
    waiting, running = gate.propose("echo later"), gate.propose(BUSY)
    gate.run("approve", running, check=True)
    gate.kill()
    gate.open()
    assert "interrupted" in gate.json("wait", running)["message"]
    assert events(gate, running) == ["proposed", "approved", "failed"]
    gate.run("approve", waiting, check=True)
    assert gate.run("wait", waiting).stdout == "later\n"


@pytest.mark.parametrize("options, words", [
    (("--interpreter", "sh=/bin/bash"), "would run it with"),
    (("--workspace", "project"), "no workspace"),
    (("--dry-run",), "dry run"),
])
def test_approval_is_refused_if_the_gate_is_no_longer_as_shown(me, options, words):
    me.folder("project")
    gate = me.serve()
    id = gate.propose("echo hi")
    gate.close()
    gate.options = options
    gate.open()
    assert words in gate.run("approve", id).stderr
    assert gate.show(id)["status"] == "pending"


def test_a_stored_script_that_was_altered_does_not_run(me):
    gate = me.serve()
    id = gate.propose("echo shown\n" + "#" * 5000)
    (blob,) = (path for path in (gate.dir / "blobs").rglob("*") if path.is_file())
    blob.chmod(0o600)
    blob.write_text("echo other\n" + "#" * 5000)
    gate.run("approve", id)
    result = gate.json("wait", id)
    assert (result["status"], result["stdout"]) == ("error", "")


def test_stopping_the_gate_ends_its_runs_and_answers_everyone(me):
    gate = me.serve()
    running = gate.start("submit", "--json", "--lang", "sh", "-c", BUSY)
    gate.run("approve", only_pending(gate)["id"], check=True)
    waiting = gate.start("submit", "--lang", "sh", "-c", "true")
    id = only_pending(gate)["id"]
    gate.process.send_signal(signal.SIGINT)
    assert json.loads(running.communicate(timeout=DEADLINE)[0])["stop_reason"] == "cancelled"
    assert f"signoff wait {id}" in waiting.communicate(timeout=DEADLINE)[1]
    assert waiting.returncode == 125
    assert gate.process.wait(DEADLINE) == 0 and gate.records()[-1]["event"] == "stopped"


def test_a_second_engine_is_refused_and_harms_nothing(user):
    gate = user.serve("--approve", "all")
    second = gate.run("serve")
    assert second.returncode == 125 and "already running" in second.stderr
    assert gate.submit("echo alive")["stdout"] == "alive\n" and gate.list()


def test_the_notify_command_gets_text_as_data(me):
    heard = me.home / "heard"
    notifier = me.write("notify me", f'#!/bin/sh\nprintf "%s\\n" "$@" > {heard}.new\n'
                        f"mv {heard}.new {heard}\n", 0o755)
    gate = me.serve("--notify", f"'{notifier}' --urgent")
    gate.propose("true", "--name", "$(touch pwned)\x1b[2J")
    wait_for(heard.exists)
    option, title, text = heard.read_text().splitlines()
    assert (option, title) == ("--urgent", "signoff")
    assert "$(touch pwned)" in text and "\x1b" not in text + gate.printed()
    assert not (me.home / "pwned").exists()


def test_checkpoints_are_printed_and_sent(me):
    heard = me.home / "heard"
    gate = me.serve("--checkpoint-command", f"sh -c 'echo $0 >> {heard}'")
    gate.propose("true")
    gate.close()
    last = gate.printed().split()[-1]
    wait_for(lambda: heard.exists() and last in heard.read_text())
    assert last == gate.run("log", "checkpoint").stdout.split()[-1]
