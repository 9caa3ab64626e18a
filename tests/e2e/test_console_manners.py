"""The console as a guest in someone's terminal."""

import re
import signal
import termios
from pathlib import Path

import pytest
from harness import DEADLINE, Gate, wait_for
from terminal import console_opener, has_ended, raw_terminal_opener  # noqa: F401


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
    errors = terminal.finish().decode()
    assert terminal.process.returncode == (125 if ending == "dead engine" else 0), errors
    assert ("the engine has stopped" in errors) == (ending == "dead engine")
    assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert b"\x1b[?1049l" in terminal.written


@pytest.mark.parametrize("crash", [signal.SIGSEGV, signal.SIGABRT, signal.SIGUSR1], ids=str)
def test_the_terminal_is_restored_after_a_crash(me, raw_terminal, crash):
    terminal = raw_terminal(me.serve(), ASAN_OPTIONS="handle_segv=0")
    terminal.reads("Nothing is waiting")
    start = len(terminal.written)
    terminal.process.send_signal(crash)
    assert terminal.process.wait(DEADLINE) == -crash
    terminal.listen()
    assert termios.tcgetattr(terminal.slave) == terminal.modes
    for mode in (b"1049l", b"2004l", b"25h", b"1000l"):
        assert mode in terminal.written[start:]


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
    console.decide("e", "The editor failed (exit status 1)", "echo meanwhile")
    console.decide("q", "1 proposal will wait")
    console.decide("y", "checkpoint ")


def test_a_lost_connection_closes_its_own_gate_and_loses_nothing(me, open_console):
    gate = Gate(me)
    console = open_console(gate)
    id = gate.propose("echo later\n")
    engine = int(Path(f"/proc/{console.pid}/task/{console.pid}/children").read_text())
    console.server.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(console.pid) and has_ended(engine), "both to end")
    gate.open()
    assert gate.show(id)["status"] == "pending"
