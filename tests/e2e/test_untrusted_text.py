"""Nothing from a proposer or a script acts on a terminal, whichever command shows it."""

import json

from harness import wait_for
from terminal import raw_terminal_opener  # noqa: F401

# Each would leave a trace that our own drawing never does.
HOSTILE = "\x1b]52;c;Y2FuYXJ5\x1b\\\x1b[?5h\x1bP+q\x9b?5h\x05\u202e\u200b\U000e0041"
TRACES = [b"\x1b]52", b"\x1b[?5h", b"\x1bP", b"\xc2\x9b", b"\x05", "\u202e".encode(),
          "\u200b".encode(), "\U000e0041".encode()]
CODE = f"""x='{HOSTILE}'; echo "$x"; echo "$x" >&2; echo "$x" > "f$x"; ln -s "/$x" l
cp /bin/true "/tmp/$x"; "/tmp/$x"; for n in 1 2 3 4 5 6; do touch "/usr/$x"; done
"""


def traces(written):
    return [trace for trace in TRACES if trace in written]


def propose(gate):
    gate.pipe(json.dumps({"id": "bad", "language": "sh", "code": CODE, "reason": HOSTILE,
                          "name": "n\u202e\x9b.sh", "agent": HOSTILE, "context": HOSTILE,
                          "args": [HOSTILE]}) + "\n")
    wait_for(gate.list, "the proposal")


def test_in_the_console(me, raw_terminal):
    gate = me.serve()
    propose(gate)
    editor = me.write("editor", '#!/bin/sh\necho "editing $1"\n', 0o755)
    terminal = raw_terminal(gate, EDITOR=str(editor))
    terminal.reads("<U+202E>")
    terminal.reads("hidden-text", "f\f")
    terminal.reads("context", "i\f")
    terminal.reads("unchanged", "\x1be")
    assert b"/script.sh\r\n" in terminal.written
    gate.run("approve", "bad", check=True)
    terminal.reads("Files")
    terminal.reads("<U+E0041>", "o\f")
    terminal.reads("Programs", "b\f")
    gate.pipe(json.dumps({"code": "1", "language": HOSTILE}) + "\n")
    terminal.reads("2 notices", "\f")
    terminal.reads("ALERT on", "!\f")
    terminal.reads("checkpoint", "\x03")
    assert traces(terminal.written) == []


def test_in_every_other_command(me, raw_terminal):
    workspace = me.write(f"project/{HOSTILE}/.env", "TOKEN=canary\n").parents[1]
    script = me.write(f"scripts/{HOSTILE}.sh", CODE)
    heard = me.home / "heard"
    notifier = me.write("notifier", f'#!/bin/sh\nprintf "%s\\n" "$@" >> {heard}\n', 0o755)
    gate = me.serve("--workspace", workspace, "--notify", notifier)

    def shows(*commands):
        for words in commands:
            written = raw_terminal(gate, *words.split(" ")).finish()
            assert traces(written) == [], words
            assert b"202e" in written.lower(), (words, written)

    propose(gate)
    shows("list", "list --json", "show bad", "complete -- show b", "hidden", "hidden --json",
          "scan scripts", "scan --format json scripts", f"show {HOSTILE}")
    gate.run("approve", "bad", "--always", check=True)
    gate.reaches("bad", "held")
    me.write(f"project/f{HOSTILE}", "a conflict\n")
    shows("standing", "show bad", "show bad --json", "keep bad", "wait bad", "wait bad --json",
          "log", "log --json", "log bad")

    submit = raw_terminal(gate, "submit", script, "--name", "job.sh")
    submit.reads("waiting for a person")
    id, = (result["id"] for result in gate.list() if result["status"] == "pending")
    gate.run("edit", id, me.write("edited.sh", f"echo '{HOSTILE}'\n"), check=True)
    gate.run("approve", id, check=True)
    assert b"<U+202E>" in submit.finish()
    gate.pipe(json.dumps({"code": "1", "language": HOSTILE}) + "\n")
    wait_for(lambda: "<U+E0041>" in gate.printed(), "the notice")
    wait_for(lambda: heard.exists() and "<U+202E>" in heard.read_text(), "the notification")
    assert traces(submit.written + gate.journal.read_bytes() + heard.read_bytes()) == []
