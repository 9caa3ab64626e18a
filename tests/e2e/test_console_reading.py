"""What the console shows: whole screens, and each way of getting around."""

import json

import pytest
from console_scenes import open_gate, propose_revision
from terminal import assert_snapshot, console_opener  # noqa: F401

# The screens do not change whenever the built-in rules do.
RULES = [("path-escape", "medium", "climbs out of the workspace", r"\.\./\.netrc"),
         ("network", "high", "opens a URL", r"urllib\.request\.urlopen"),
         ("destructive", "low", "removes files", r"\brm ")]


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids="{0[0]}x{0[1]}".format)
def test_whole_screens(me, open_console, size):
    pack = me.write("pack.json", json.dumps({"version": 1, "rules": [
        dict(id=f"own.{category}", category=category, severity=severity, message=message,
             languages=["python", "sh"], contexts=["code", "string"], pattern=[pattern])
        for category, severity, message, pattern in RULES]}))
    others = [word for pack_name in ("any", "python", "shell")
              for word in ("--disable-rule", f"{pack_name}.*")]
    gate, _ = open_gate(me, "--rules", pack, *others)
    _, tidy, _ = propose_revision(gate)
    gate.run("approve", tidy, check=True)
    gate.reaches(tidy, "held")
    console = open_console(gate, size=size)
    suffix = "{}x{}".format(*size)
    console.sees("revision 2")
    assert_snapshot(console, f"revision-{suffix}")
    console.decide("a", "Approve report.py?")
    assert_snapshot(console, f"confirm-{suffix}")
    console.press("n", "j")
    console.sees("This is the final", "rows 1-" + ("10/21" if size[0] == 80 else "21/21"))
    assert_snapshot(console, f"held-{suffix}")
    console.press("?")
    console.sees("Help")
    assert_snapshot(console, f"help-{suffix}")


def test_scrolling_searching_and_the_history(me, open_console):
    gate = me.serve()
    old = gate.propose("echo needle\n", "--name", "old.sh")
    gate.run("reject", old, "-m", "not today", check=True)
    gate.propose("".join(f"echo line-{n}.\n" for n in range(1, 501)), "--name", "long.sh")
    console = open_console(gate)
    console.sees("line-1.", "/500")
    for keys, expected in [(["G"], "line-500."), (["g", "NPage"], "line-30."),
                           (["/", "line-25", "Enter", "n"], "line-250."), (["N"], "line-25.")]:
        console.press(*keys)
        console.sees(expected, without="line-1.")
    console.press("g")
    console.sees("rows 1-")
    console.type("\x1b[<65;40;15M" if console.variable("mouse_sgr_flag") == "1" else "\x1b[MaH/")
    console.sees("rows 4-")
    console.press("H", "needle", "Enter")
    console.sees("History: needle", "not today", without="long.sh")
    console.press("Escape")
    console.selects("long.sh")


def test_nothing_is_cut_off_or_hidden(me, open_console):
    gate = me.serve()
    words = " ".join(f"w{n}" for n in range(60))
    gate.propose(f"echo {words}\n# café 日本語 🎉 \u202e\necho a{' ' * 300}b\n" + "\n" * 99 + "ls\n",
                 "--agent", "helper", "--reason", "two\nlines", "--", "an argument")
    console = open_console(gate, size=(80, 40))
    screen = console.sees("café 日本語 🎉 <U+202E>", "a<300 spaces>b", "99 blank lines",
                          "helper (its own claim)", "'an argument'")
    rows = [row[8:-2] for row in screen.splitlines()]
    assert words in "".join(rows)


def test_an_alert_is_raised_for_repeated_attempts(me, open_console):
    gate = me.serve("--approve", "all")
    console = open_console(gate)
    gate.submit("ls; for n in 1 2 3 4 5 6; do touch /usr/canary; done\n")
    console.sees("ALERT", "1 notice", "Exited with status")
    console.press("b")
    console.sees("Used ", "Programs started", "touch", "6x  /usr/canary  blocked")


def test_a_revision_of_what_nobody_saw_opens_whole(me, open_console):
    gate = me.serve()
    code = "echo smuggled\n" + "echo filler\n" * 20
    gate.run("withdraw", gate.propose(code, "--name", "job.sh"), check=True)
    gate.propose(code + "echo harmless\n", "--name", "job.sh")
    console = open_console(gate)
    console.sees("[script]", "echo smuggled")
    gate.propose(code + "echo third\n", "--name", "job.sh")
    console.sees("2 waiting")
    console.press("j")
    console.sees("[diff]", "- echo harmless", "unchanged lines", without="smuggled")


def test_a_session_is_shown_with_the_script(me, open_console):
    me.folder("project/sub")
    gate = me.serve("--workspace", me.home / "project", "--sessions")
    first = gate.propose("cd sub; export MODE=fast\n", "--session", "chat", lang="bash")
    gate.run("approve", first, check=True)
    gate.reaches(first, "done")
    gate.propose("pwd\n", "--session", "chat", lang="bash")
    open_console(gate).sees("Session  chat", "Folder   ~/project/sub", "MODE=fast")


def test_settings_that_do_not_fit_the_header_are_in_the_info(me, open_console):
    gate = me.serve("--workspace", me.folder("project"), "--sessions", "--approve", "unflagged",
                    "--keep-new", "reports/*.png")
    gate.propose("rm -r build\n")
    console = open_console(gate, size=(40, 12))
    console.until(lambda screen: screen.splitlines()[1].endswith("…"), "a sign of more")
    console.sees("rm -r build")
    console.press("i", "G")
    console.sees("· keep new reports/*.png")
