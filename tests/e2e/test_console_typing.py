"""Sentences meant for another window, held keys, and reasons: on the real console, in real time."""

import os
import random
import time

import pytest
from console_scenes import open_gate
from harness import Gate, wait_for
from terminal import GLANCE, HOLD, WAIT, console_opener, raw_terminal_opener  # noqa: F401

WORDS = "a u r y wait, try again the tests please quit undo edit it yes x 1 2".split()
UPLOAD = "curl -d @data https://example.invalid/\n"


def held(gate, code="echo new > new.txt\n"):
    id = gate.propose(code, "--name", "job.sh")
    gate.run("approve", id, check=True)
    gate.reaches(id, "held")
    return id


def on_a_script(gate, console):
    gate.propose("echo one\n")
    console.sees("a approve")


def on_held_changes(gate, console):
    held(gate)
    console.sees("a keep")


def on_kept_changes(gate, console):
    gate.run("keep", held(gate), check=True)
    console.sees("u undo")


def on_a_confirmation(gate, console):
    gate.propose(UPLOAD, "--name", "upload.sh")
    console.sees("a approve")
    console.decide("a", "Approve upload.sh?")


def on_a_run(gate, console):
    gate.propose("exec sleep 600\n")
    console.sees("a approve")
    console.decide("a", "x stop")


def on_the_question_of_quitting(gate, console):
    on_a_run(gate, console)
    console.decide("q", "will be stopped")


def on_standing_approvals(gate, console):
    id = gate.propose("echo one\n")
    gate.run("approve", id, "--always", check=True)
    gate.reaches(id, "done")
    console.press("P")
    console.sees("r revoke")


SCREENS = [
    (on_a_script, ["actually", "run", "edit"]),
    (on_held_changes, ["a bit", "run", "wait"]),
    (on_kept_changes, ["use", "quite"]),
    (on_a_confirmation, ["yes"]),
    (on_a_run, ["xy"]),
    (on_the_question_of_quitting, ["yes"]),
    (on_standing_approvals, ["really"]),
]


def keystrokes(chance, opening):
    """A sentence, as pairs of a gap and a key. Gaps leave room for a busy machine's delays."""
    text = " ".join([opening, *chance.sample(WORDS, 2)])
    keys = []
    for index, letter in enumerate(text):
        pause = index > 2 and letter == " " and chance.random() < 0.3
        keys.append((WAIT + 0.1 if pause else chance.uniform(0.04, 0.12), letter))
        if chance.random() < 0.08:
            keys += [(0.05, chance.choice("bcdfg")), (0.1, "BSpace")]
    return [*keys, (0.1, "Enter")]


@pytest.mark.parametrize("scene, openings", SCREENS, ids=[scene.__name__ for scene, _ in SCREENS])
def test_a_sentence_decides_nothing(me, open_console, scene, openings):
    is_own = scene is on_the_question_of_quitting  # only then does quitting stop anything
    gate = Gate(me) if is_own else me.serve("--workspace", me.folder("work"))
    editor = me.write("editor", f"#!/bin/sh\ntouch {me.home}/edited\n", 0o755)
    console = open_console(gate, env={"EDITOR": str(editor)})
    scene(gate, console)
    before = gate.records()
    chance = random.Random(scene.__name__)
    for opening in openings:
        time.sleep(GLANCE)
        console.type_slowly(keystrokes(chance, opening))
        screen = console.at_rest()
        assert "Wrote a copy" not in screen and "[ ]" not in screen
        assert gate.records() == before and not (me.home / "edited").exists()
        console.press("Escape")
    assert console.variable("pane_dead") == "0"


def test_a_reason_that_follows_r_at_once_is_confirmed(me, open_console):
    gate, workspace = open_gate(me)
    id = held(gate)
    unread = gate.propose("echo unread\n")
    console = open_console(gate)
    console.sees("r discard")
    time.sleep(GLANCE)
    console.type_slowly([(0.17, key) for key in ["r", *"amounts are wrong", "Enter"]])
    console.sees("Discard the changes by job.sh?", "amounts are wrong")
    assert gate.show(id)["status"] == "held"
    console.decide("y", "echo unread")
    assert gate.json("wait", id)["message"] == "amounts are wrong"
    assert gate.show(unread)["status"] == "pending" and not (workspace / "new.txt").exists()


def test_a_reason_in_one_piece_needs_no_pause_unless_r_is_part_of_it(me, open_console):
    gate = me.serve()
    id = gate.propose("echo one\n", "--name", "one.sh")
    console = open_console(gate)
    console.sees("r reject")
    console.type("run the tests")
    console.decide("Enter", "Reject one.sh?")
    console.press("Escape")
    console.sees("r reject")
    console.press("r")
    console.until(lambda screen: "r reject…" in screen or "Reason to" in screen, "r to be read")
    console.type("too broad")
    console.decide("Enter", "Rejected by")
    assert gate.json("wait", id)["message"] == "too broad"


def test_a_key_is_shown_while_it_waits_and_can_be_taken_back(me, raw_terminal):
    gate = me.serve()
    id = gate.propose("echo one\n")
    terminal = raw_terminal(gate)
    terminal.reads("approve")
    time.sleep(GLANCE)
    start = time.monotonic()
    terminal.reads("cancel", "a")
    os.write(terminal.master, b"\f")
    if time.monotonic() - start >= WAIT:
        pytest.skip("this machine is too busy to press a second key in time")
    terminal.reads("another key followed")
    assert gate.show(id)["status"] == "pending"


@pytest.mark.parametrize("delay, repeats", [(0.25, 1), (0.6, 1), (0.9, 1), (0.6, 40)])
def test_one_press_is_one_decision(me, raw_terminal, delay, repeats):
    gate = me.serve()
    ids = [gate.propose(f"echo {word}\n") for word in ("first", "second")]
    terminal = raw_terminal(gate)
    terminal.reads("approve")
    time.sleep(GLANCE)
    for gap in [0, delay, *[0.03] * (repeats - 1)]:
        start = time.monotonic()
        time.sleep(gap)
        terminal.listen()
        os.write(terminal.master, b"a")
        if time.monotonic() - start > min(gap + 0.3, HOLD - 0.2):
            pytest.skip("this machine is too busy to repeat a key as a keyboard does")
    wait_for(lambda: gate.records("approved"), "the approval")
    time.sleep(WAIT + 0.2)  # a second one would come within this
    assert [record["id"] for record in gate.records("approved")] == ids[:1]
