"""Approving, rejecting and editing in the console, and never by accident."""

import os
import signal
import time

from harness import Gate, wait_for
from terminal import GLANCE, HOLD, console_opener, raw_terminal_opener  # noqa: F401

UPLOAD = "curl -d @data https://example.invalid/\n"


def status(gate, id):
    return gate.show(id)["status"]


def test_approve_edit_and_reject_with_an_engine_of_its_own(user, open_console):
    gate = Gate(user)
    editor = user.write("editor", '#!/bin/sh\nsed -i "$1" "$2"\n', 0o755)
    console = open_console(gate, env={"VISUAL": f"{editor} 's/helo/hello/'", "EDITOR": "false"})
    console.sees("Nothing is waiting")
    ids = [gate.propose(code, "--name", name) for name, code in
           [("one.sh", "echo $((6 * 7))\n"), ("two.sh", "echo helo\n"), ("three.sh", UPLOAD)]]
    console.selects("one.sh")
    console.decide("a", "echo helo")
    assert gate.json("wait", ids[0])["stdout"] == "42\n"

    console.decide("e", "- echo helo", "+ echo hello", "still needs approval")
    console.decide("a", "example.invalid")
    edited = gate.json("wait", ids[1])
    assert edited["stdout"] == "hello\n" and "+echo hello" in edited["edit"]

    console.decide("r", "Reason to reject:")
    console.type("bad idéa")
    console.decide("Enter", "Rejected by operator:")
    assert gate.json("wait", ids[2])["message"] == "bad idéa"
    console.press("q")
    assert console.exit_status() == 0
    assert "checkpoint " in console.screen("-S", "-")
    assert [len(gate.records(event)) for event in ("approved", "edited", "rejected")] == [2, 1, 1]


def test_no_accident_approves(me, open_console):
    gate = me.serve()
    console = open_console(gate)
    os.kill(console.pid, signal.SIGSTOP)
    console.press("a")
    first = gate.propose("echo first\n", "--name", "first.sh")
    os.kill(console.pid, signal.SIGCONT)
    console.selects("first.sh")
    second = gate.propose(UPLOAD, "--name", "second.sh")
    console.sees("2 waiting")
    console.selects("first.sh")
    assert console.variable("pane_title") == "signoff: 2 waiting"

    console.decide("Enter", "first.sh")
    console.paste("a")
    console.sees("Ignored pasted text")
    for burst in "aaaa", "ay":
        console.press("Escape")
        console.sees(without="Ignored")
        console.type(burst)
        console.sees("Ignored a: it came in a burst")
    console.paste("\x1b[201~a")
    console.press("?")
    console.sees("Help")
    assert [status(gate, first), status(gate, second)] == ["pending", "pending"]


def test_a_quick_operator_is_obeyed(me, raw_terminal):
    gate = me.serve()
    for word in ("AAA", "BBB", "CCC", "DDD"):
        gate.propose(f"echo {word}\n")
    terminal = raw_terminal(gate)
    terminal.reads("approve")
    pressed = 0
    for count in range(1, 4):
        time.sleep(max(GLANCE, pressed + HOLD - time.monotonic()))
        terminal.reads("cancel", "a")
        pressed = time.monotonic()
        if b"over" not in terminal.written.rpartition(b"cancel")[2]:
            terminal.reads("over")
        assert len(gate.records("approved")) == count
    assert b"Ignored" not in terminal.written


def test_an_arrival_does_not_take_the_selection_from_a_run_or_a_reader(me, open_console):
    gate = me.serve()
    gate.propose("echo started; exec sleep 600\n", "--name", "long.sh")
    console = open_console(gate)
    console.decide("a", "    started")
    gate.propose("echo second\n", "--name", "second.sh")
    console.sees("1 waiting", "a go to waiting")
    console.selects("long.sh")
    console.press("a")
    console.selects("second.sh")
    console.decide("a", "Exited with status 0")
    console.press("s")
    console.sees("[script]")
    third = gate.propose("echo third\n", "--name", "third.sh")
    console.sees("1 waiting", "a go to waiting")
    console.selects("second.sh")
    console.press("a")
    console.selects("third.sh")
    assert status(gate, third) == "pending"


def test_grave_and_unseen_flags_ask_for_confirmation(me, open_console):
    gate = me.serve()
    grave = gate.propose(UPLOAD, "--name", "grave.sh")
    far = gate.propose("echo filler\n" * 100 + "rm -f gone\n", "--name", "far.sh")
    console = open_console(gate)
    console.decide("a", "Approve grave.sh?", "HIGH network")
    console.press("Enter", "n")
    console.sees("a approve", without="Approve grave.sh?")
    console.press("j")
    console.sees("unseen")
    console.decide("a", "You have not yet scrolled to 1 flag")
    console.press("n", "n")
    console.sees("rm -f gone", without="unseen")
    console.decide("a", "HIGH network")
    assert gate.json("wait", far)["exit_code"] == 0
    assert status(gate, grave) == "pending"


def test_a_nameless_command_goes_by_its_words(me, open_console):
    gate = me.serve()
    command = "echo a command that is rather longer than a name"
    gate.propose(f"{command}\n")
    console = open_console(gate)
    console.sees(f"▸ -    {command} ")
    console.decide("a", f"Approved {command}.")
    gate.propose("echo next\n")
    console.sees("a approve", without="Approved")


def test_hosts_are_granted_only_when_chosen(me, open_console):
    gate = me.serve()
    ids = {name: gate.propose(f"true {name}\n", "--name", name, "--host", "example.invalid",
                              "--timeout", "600") for name in ("with.sh", "without.sh")}
    console = open_console(gate)
    for name, key in (("with.sh", "y"), ("without.sh", "w")):
        console.selects(name)
        console.sees("network access to example.invalid", "a time limit of 10m, up from 5m")
        console.resize(40, 10)
        console.decide("a", "y with the hosts  w without  n go back")
        console.press(key)
        wait_for(lambda: status(gate, ids[name]) != "pending", "the approval")
        console.resize(80, 24)
    console.sees("Exited with status 0", "0 waiting")
    granted = [record.get("hosts") for record in gate.records("approved")]
    assert granted == [["example.invalid"], None]


def test_the_first_decision_wins_and_the_others_see_it(me, open_console):
    gate = me.serve()
    id = gate.propose("echo started; exec sleep 600\n", "--name", "long.sh")
    first, second = open_console(gate), open_console(gate)
    second.decide("r", "Reason to reject")
    first.decide("a", "Running, approved by operator:")
    second.sees("Running, approved by operator:", "    started")
    second.press("n", "o", "Enter")
    second.sees("Nothing was rejected")
    second.decide("x", "Stop long.sh?")
    second.decide("y", "Stopped")
    first.sees("Stopped by operator:")
    assert gate.json("wait", id)["stop_reason"] == "cancelled"


def test_a_question_lapses_when_the_script_changes_under_it(me, open_console):
    gate = me.serve()
    id = gate.propose(UPLOAD, "--name", "upload.sh")
    console = open_console(gate)
    console.decide("a", "Approve upload.sh?")
    gate.run("edit", id, me.write("other.sh", "echo swapped\n"), check=True)
    console.sees("the question has lapsed", "+ echo swapped")
    console.press("y")
    console.press("i")
    console.sees("[info]")
    assert status(gate, id) == "pending"


def test_a_standing_approval_is_offered_listed_and_revoked(me, open_console):
    gate = me.serve()
    gate.propose("echo one\n")
    console = open_console(gate)
    console.decide("p", "Any command like echo …")
    console.decide("2", "Scope    echo … will run without asking", "the gate stops.")
    console.decide("y", "1 standing approval", "Exited with status 0")
    assert gate.submit("echo two\n")["stdout"] == "two\n"
    console.press("P")
    console.sees("echo …", "until the gate stops")
    console.decide("r", "There are none")
    assert status(gate, gate.propose("echo three\n")) == "pending"


def test_an_edit_that_comes_too_late_is_not_lost(me, open_console):
    gate = me.serve()
    id = gate.propose("echo one\n")
    editor = me.write("editor", '#!/bin/sh\necho editing; read line; echo "$line" > "$1"\n', 0o755)
    drafts = me.folder("drafts")
    console = open_console(gate, env={"EDITOR": str(editor), "TMPDIR": str(drafts)})
    console.sees("echo one")
    console.decide("e", "editing")
    gate.run("reject", id, check=True)
    console.press("echo two", "Enter")
    console.sees("Your edit was not taken", "Rejected by")
    assert wait_for(lambda: [path.read_text() for path in drafts.glob("*/*")]) == ["echo two\n"]
