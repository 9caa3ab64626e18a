"""The reason for a discard goes from the operator to every kind of proposer."""

import json

import pytest
from harness import DEADLINE, wait_for
from mcp_support import Mcp
from terminal import console_opener  # noqa: F401
from test_autogen import run as run_blocks

CODE = "echo new > new.txt; echo more > more.log\n"
REASON = "amounts are wrong"


@pytest.fixture
def work(me):
    return me.folder("work")


@pytest.fixture
def gate(me, work):
    return me.serve("--workspace", work, "--approve", "all")


def discard(console):
    console.sees("r discard")
    console.decide("r", "Reason to discard:")
    console.type(REASON)
    console.decide("Enter", "Discarded the changes", f": {REASON}")


def test_submit_and_wait(me, gate, open_console):
    submit = gate.start("submit", me.write("job.sh", CODE))
    discard(open_console(gate))
    assert f"discarded: {REASON}" in submit.communicate(timeout=DEADLINE)[1]
    (row,) = gate.list()
    assert f"discarded: {REASON}" in gate.run("wait", row["id"]).stderr
    assert gate.json("wait", row["id"])["message"] == REASON


def test_from_the_command_line(me, gate):
    submit = gate.start("submit", me.write("job.sh", CODE))
    (row,) = wait_for(lambda: [row for row in gate.list() if row["status"] == "held"], "the run")
    gate.run("discard", row["id"], "-m", REASON, check=True)
    assert f"discarded: {REASON}" in submit.communicate(timeout=DEADLINE)[1]
    assert gate.json("wait", row["id"])["message"] == REASON


def test_the_hooks_wait(me, gate, work, open_console):
    event = {"session_id": "s", "cwd": str(work), "tool_name": "Bash",
             "tool_input": {"command": CODE}}
    answer = json.loads(gate.run("hook", "claude", input=json.dumps(event), check=True).stdout)
    waiting = me.spawn(["sh", "-c", answer["hookSpecificOutput"]["updatedInput"]["command"]])
    discard(open_console(gate))
    assert f"discarded: {REASON}" in waiting.communicate(timeout=DEADLINE)[1]


def test_mcp(gate, open_console):
    mcp = Mcp(gate)
    mcp.begin("run_script", code=CODE, language="sh")
    discard(open_console(gate))
    assert f"discarded: {REASON}" in mcp.report()["summary"]


def test_autogen(gate, work, open_console):
    console = open_console(gate)
    outcome = run_blocks(gate, work, (CODE, "sh"), operator=lambda _: discard(console))
    assert f"discarded: {REASON}" in outcome.output


def test_when_new_files_were_kept_already(me, work, open_console):
    gate = me.serve("--workspace", work, "--approve", "all", "--keep-new", "*.log")
    submit = gate.start("submit", me.write("job.sh", CODE))
    wait_for(lambda: gate.records("kept-new"), "the new file to be kept")
    discard(open_console(gate))
    assert REASON in submit.communicate(timeout=DEADLINE)[1]
