"""The console as a guest in someone's terminal."""

import json
import re
import signal
import termios
from pathlib import Path

import pytest
from harness import Gate, wait_for
from terminal import RawTerminal, console_opener, has_ended  # noqa: F401

# Each would leave a trace that the console's own drawing never does.
HOSTILE = "\x1b]52;c;Y2FuYXJ5\x1b\\\x1b[?5h\x1bP+q\x9b?5h\x05\u202e\u200b\U000e0041"
TRACES = [b"\x1b]52", b"\x1b[?5h", b"\x1bP", b"\xc2\x9b", b"\x05", "\u202e".encode(),
          "\u200b".encode(), "\U000e0041".encode()]


@pytest.fixture
def raw_terminal():
    terminals = []

    def open_terminal(gate, **env):
        terminals.append(RawTerminal(gate.user, [gate.user.binary, "--dir", gate.dir], **env))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()


def test_no_control_sequence_from_a_proposal_reaches_the_terminal(me, raw_terminal):
    gate = me.serve()
    code = f"x='{HOSTILE}'; echo \"$x\"; echo \"$x\" >&2; echo \"$x\" > \"f$x\"; ln -s \"$x\" l\n"
    gate.pipe(json.dumps({"id": "bad", "language": "sh", "code": code, "reason": HOSTILE,
                          "name": "n\u202e\x9b.sh", "agent": HOSTILE, "context": HOSTILE,
                          "args": [HOSTILE]}) + "\n")
    wait_for(gate.list, "the proposal")
    terminal = raw_terminal(gate)
    terminal.reads("<U+202E>")
    terminal.reads("hidden-text", "f\f")
    terminal.reads("context", "i\f")
    gate.run("approve", "bad", check=True)
    terminal.reads("Files")
    terminal.reads("<U+E0041>", "o\f")
    terminal.reads("Programs", "b\f")
    gate.pipe(json.dumps({"code": "1", "language": HOSTILE}) + "\n")
    terminal.reads("notice")
    terminal.reads("checkpoint", "q")
    assert [trace for trace in TRACES if trace in terminal.written] == []


@pytest.mark.parametrize("ending", ["q", "SIGTERM", "dead engine"])
def test_the_terminal_is_restored(me, raw_terminal, ending):
    gate = me.serve()
    terminal = raw_terminal(gate)
    terminal.reads("Nothing is waiting")
    if ending == "SIGTERM":
        terminal.process.terminate()
    elif ending == "dead engine":
        gate.kill()
    terminal.reads("\x1b[?2004l", "q" if ending == "q" else "")
    errors = terminal.process.communicate()[1]
    assert terminal.process.returncode == (125 if ending == "dead engine" else 0), errors
    assert ("the engine has stopped" in errors) == (ending == "dead engine")
    assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert b"\x1b[?1049l" in terminal.written


def test_no_color_and_an_ascii_locale(me, raw_terminal):
    gate = me.serve()
    terminal = raw_terminal(gate, NO_COLOR="1", LANG="C")
    terminal.reads("Nothing is waiting")
    before = len(terminal.written)
    gate.propose("curl https://example.invalid/café\n")
    terminal.reads("<U+00E9>")
    terminal.reads("HIGH", "\f")
    assert terminal.written.isascii()
    assert not re.search(rb"\x1b\[(\d+;)*[34][0-8](;\d+)*m", terminal.written)
    assert b"\a" in re.sub(rb"\x1b\].*?\a", b"", terminal.written[before:])


def test_any_size_works_and_nothing_is_approved_unseen(me, open_console):
    gate = me.serve()
    console = open_console(gate)
    console.resize(12, 3)
    console.sees("Too small")
    id = gate.propose("echo hello\n", "--name", "hello.sh")
    wait_for(lambda: "1 waiting" in console.variable("pane_title"))
    console.press("a")
    for size in [(1, 1), (40, 8), (200, 60), (80, 24)]:
        console.resize(*size)
        if size[0] > 1:
            console.until(lambda screen: "echo hello" in screen and
                          len(screen.splitlines()[1]) == size[0], size)
    assert gate.show(id)["status"] == "pending"


def test_suspending_and_a_failing_editor(me, open_console):
    gate = Gate(me)
    console = open_console(me, command="PS1='shell> ' exec bash --norc", env={"EDITOR": "false"})
    console.sees("shell>")
    console.press(f"signoff --dir {gate.dir}", "Enter")
    console.sees("Nothing is waiting")
    console.press("C-z")
    console.sees("Stopped", without="Nothing is waiting")
    gate.propose("echo meanwhile\n")
    console.press("fg", "Enter")
    console.sees("echo meanwhile")
    console.press("e")
    console.sees("The editor failed (exit status 1)", "echo meanwhile")
    console.press("q")
    console.sees("1 proposal will wait")
    console.press("y")
    console.sees("checkpoint ")


def test_a_lost_connection_closes_its_own_gate_and_loses_nothing(me, open_console):
    gate = Gate(me)
    console = open_console(gate)
    id = gate.propose("echo later\n")
    engine = int(Path(f"/proc/{console.pid}/task/{console.pid}/children").read_text())
    console.server.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(console.pid) and has_ended(engine), "both to end")
    gate.open()
    assert gate.show(id)["status"] == "pending"
