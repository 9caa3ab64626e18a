"""Drives the console as an operator would, in a private tmux server."""

import fcntl
import os
import pty
import re
import select
import shlex
import signal
import struct
import termios
import time
from pathlib import Path

import pytest
from harness import Gate, assert_no_sanitizer_report, wait_for

# The console ignores a decision that comes sooner than a person could have looked.
GLANCE = 0.45
# A key with consequences acts after this long alone, and is taken for held if it comes again sooner
# than the other.
WAIT, HOLD = 0.5, 1.2
CONFIG = """\
set -g status off
set -g remain-on-exit on
set -g default-terminal tmux-256color
set -g default-shell /bin/sh
set -s escape-time 0
"""


class Console:
    """`signoff` in a window. With a `command`, that runs there instead."""

    def __init__(self, user, *words, size=(80, 24), env=None, command=None):
        self.user = user
        self.decided = {}
        self.folder = user.folder(f".tmux-{len(user.processes)}")
        self.errors = self.folder / "errors"
        config = user.write(self.folder / "config", CONFIG)
        self.client = ["tmux", "-u", "-S", self.folder / "socket", "-f", config]
        self.server = user.spawn([*self.client, "-D"], env={"TZ": "UTC", **(env or {})})
        wait_for(lambda: user.call([*self.client, "-N", "list-sessions"]).returncode == 0, "tmux")
        line = shlex.join(map(str, [user.binary, *words]))
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1],
                  command or f"exec {line} 2>{self.errors}")
        self.pid = int(self.variable("pane_pid"))
        if not command:
            self.sees(" waiting")

    def tmux(self, *words, **options):
        return self.user.call([*self.client, "-N", *words], check=True, **options).stdout

    def variable(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def until(self, condition, what):
        """Waits for a screen that meets the condition, and returns it."""
        last = [""]

        def is_met():
            last[0] = self.screen()
            return condition(last[0])

        try:
            wait_for(is_met, what)
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{last[0]}{self.printed()}") from None
        return last[0]

    def sees(self, *texts, without=None):
        return self.until(lambda screen: all(text in screen for text in texts)
                          and not (without and without in screen), f"{texts}, not {without}")

    def selects(self, name):
        """Waits until the queue points at it and the text pane has its title."""
        patterns = [f"{start}{re.escape(name)} " for start in ("▸ .{5}", "[╭├┬]─ ")]
        return self.until(lambda screen: all(re.search(p, screen) for p in patterns), patterns)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def paste(self, text):
        self.tmux("set-buffer", text)
        self.tmux("paste-buffer", "-p")

    def type_slowly(self, keys):
        """Takes pairs of a gap and a key. tmux keeps the time, so no process starts in between."""
        def send(pairs):
            self.tmux(*[word for gap, key in pairs
                        for word in ("run-shell", "-d", f"{gap:.3f}", ";", "send-keys", key, ";")])

        start = time.monotonic()
        send([(0, keys[0][1]), keys[1]])
        if time.monotonic() - start >= WAIT:
            pytest.skip("this machine is too busy to type a second letter in time")
        send(keys[2:])

    def at_rest(self):
        """Returns the screen once any key that was waiting has had its effect."""
        time.sleep(WAIT + 0.1)
        return self.sees(without="…  Esc cancel")

    def decide(self, key, *outcome):
        """Looks, presses a key, and presses it again for as long as the console says too soon."""
        while True:
            if "Ignored" in self.screen() and key != "Enter":
                self.press("C-l")
                self.sees(without="Ignored")
            time.sleep(max(GLANCE, self.decided.get(key, 0) + HOLD - time.monotonic()))
            self.press(key)
            self.decided = {key: time.monotonic()}
            screen = self.until(lambda s: "Ignored" in s or all(text in s for text in outcome)
                                and "…  Esc cancel" not in s, outcome)
            if "Ignored" not in screen:
                return screen
            assert re.search("just appeared|held key|amid typing|burst", screen), screen

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def exit_status(self):
        self.until(lambda _: has_ended(self.pid), "the console to end")

        def noticed():
            self.server.send_signal(signal.SIGCHLD)  # tmux 3.3 now and then misses one
            signalled = self.variable("pane_dead_signal")
            return f"-{signalled}" if signalled else self.variable("pane_dead_status")

        return int(wait_for(noticed, "tmux to notice"))

    def printed(self):
        return self.errors.read_text(errors="replace") if self.errors.exists() else ""

    def close(self):
        """Hangs up, as a lost connection does."""
        self.server.terminate()
        wait_for(lambda: has_ended(self.pid), "the console to end")
        assert_no_sanitizer_report(self.printed())


class RawTerminal:
    """A program on a bare pty, with every byte that it writes."""

    def __init__(self, user, argv, size=(200, 50), **env):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        self.modes = termios.tcgetattr(self.slave)
        self.written = b""
        self.process = user.spawn(argv, stdin=self.slave, stdout=self.slave, stderr=self.slave,
                                  env={"TERM": "xterm-256color", **env})

    def listen(self, silence=0):
        """Reads until it is silent for so long. Returns when the last byte came, or None."""
        last = None
        while select.select([self.master], [], [], silence)[0]:
            self.written += os.read(self.master, 65536)
            last = time.perf_counter()
        return last

    def reads(self, text, keys=""):
        start = len(self.written)
        os.write(self.master, keys.encode())
        wait_for(lambda: self.listen() and text.encode() in self.written[start:], text)

    def finish(self):
        """Waits for the program to end, and returns all that it wrote."""
        wait_for(lambda: not self.listen() and self.process.poll() is not None, "its end")
        self.listen()
        assert_no_sanitizer_report(self.written)
        return self.written

    def close(self):
        os.close(self.master)
        os.close(self.slave)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def assert_snapshot(console, name):
    """Compares the whole screen with snapshots/NAME.txt; UPDATE_SNAPSHOTS=1 writes that instead."""
    path = Path(__file__).parent / "snapshots" / f"{name}.txt"

    def steady(screen):
        screen = re.sub(r"\b\d\d:\d\d\b", "HH:MM", screen)
        screen = re.sub(r"(?<=^│[ ▸] )[ \d]{6}\d (.*?) +[\d.]+[KM] +[\d.]+ m?s(?= │$)",
                        lambda m: f"    PID {m[1]}".ljust(len(m[0])), screen, flags=re.MULTILINE)
        return re.sub(r"after [\d.]+ m?s.*?(?=[│┃]$)", lambda m: "after …".ljust(len(m[0])), screen,
                      flags=re.MULTILINE)

    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(steady(console.screen()))
    console.until(lambda screen: steady(screen) == path.read_text(), f"\n{path.read_text()}")


@pytest.fixture(name="open_console")
def console_opener(make_user):
    """Opens consoles, on a gate or with one of their own, and closes them before any gate."""
    consoles = []

    def open_console(owner, *words, **options):
        if isinstance(owner, Gate):
            owner, words = owner.user, ("--dir", owner.dir, *words)
        consoles.append(Console(owner, *words, **options))
        return consoles[-1]

    yield open_console
    for console in consoles:
        console.close()


@pytest.fixture(name="raw_terminal")
def raw_terminal_opener():
    """Runs a gate's console, or with `words` a subcommand, on a bare pty."""
    terminals = []

    def open_terminal(gate, *words, **env):
        terminals.append(RawTerminal(gate.user, [gate.user.binary, *words],
                                     SIGNOFF_DIR=str(gate.dir), **env))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()
