"""The console's sessions, and a draft's changes that grow while they are read."""

import re
import shlex
import socket
import subprocess
import time

import pytest
from console_scenes import (command, fetch_page, gathered_id, make_site, open_site, serve_page,
                            sessions)
from harness import wait_for
from terminal import GLANCE, assert_snapshot, console_opener, raw_terminal_opener  # noqa: F401
from test_untrusted_text import HOSTILE, traces


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids="{0[0]}x{0[1]}".format)
def test_whole_screens(me, open_console, size):
    gate, _ = open_site(me, "--memory", "2G")
    command(gate, "true")
    console = open_console(gate, size=size)
    console.sees("1 session")
    serve_page(gate, 3000)
    console.press("S")
    console.sees("serving on 3000")
    command(gate, "sed -i s/Draft/Shop/ index.html")
    command(gate, "echo 'h1 { color: teal }' > style.css")
    command(gate, "mkdir dist && cp index.html dist && echo built")
    command(gate, "ls server.py", "docs")
    suffix = "{}x{}".format(*size)
    console.sees("built", "idle", without="running")
    assert_snapshot(console, f"sessions-{suffix}")
    console.press("Escape", "Home")
    console.sees("1 + <h1>Shop", "1 + h1")
    assert_snapshot(console, f"draft-{suffix}")


def test_one_key_forwards_and_a_sentence_does_not(me, open_console):
    gate, _ = open_site(me)
    console = open_console(gate)
    port = free_port()
    serve_page(gate, port)
    console.sees(f"F forward port {port} of web")
    console.type("Fix it")
    console.at_rest()
    assert gate.records("forwarded") == []
    console.press("Escape")
    screen = console.decide("F", "is at 127.0.0.1:")
    assert fetch_page(re.search(r"127\.0\.0\.1:\d+", screen)[0]) == "from the session"
    console.press("Escape", "S")
    console.sees("GET /hello", f"port {port} → 127.0.0.1:", without="F forward")


def test_a_port_that_appears_under_the_key_is_not_forwarded(me, open_console):
    gate, site = open_site(me)
    console = open_console(gate)
    seen = free_port()
    slipped = seen - 1  # in the session, which has ports of its own
    serve_page(gate, seen)
    command(gate, f"(until [ -e go ]; do sleep .05; done; python3 server.py {slipped}) &")
    console.sees(f"F forward port {seen}")
    time.sleep(GLANCE)
    held = ["run-shell", "-d", "0.1", ";", "send-keys", "F", ";"]
    console.tmux(*held, "run-shell", "-b", f"touch {site}/go", ";", *held * 20)
    console.at_rest()
    console.sees(f"F forward port {slipped}")
    assert slipped not in [record["port"] for record in gate.records("forwarded")]


def test_stopping_a_process_and_ending_a_session(me, open_console):
    gate, _ = open_site(me)
    pid = serve_page(gate, 3000)
    command(gate, "sleep 600 &")
    console = open_console(gate)
    console.press("S")
    console.sees("serving on 3000", "sleep 600")
    console.decide("x", "Point at a process first")
    console.press("j")
    console.decide("x", f"Stop process {pid} of web?")
    console.decide("y", "Told process")
    console.sees("sleep 600", without="port 3000")
    console.decide("X", "End the session web?", "sleep 600")
    console.decide("y", "Ended the session web", "There are none")
    assert sessions(gate) == {}


def test_a_question_lapses_with_its_process(me, open_console):
    gate, _ = open_site(me)
    pid = serve_page(gate, 3000)
    console = open_console(gate)
    console.press("S")
    console.sees("server.py")
    console.press("j")
    console.decide("x", "Stop process")
    command(gate, f"kill {pid}")
    console.sees("the question has lapsed", without="Stop process")


def test_quitting_says_what_will_end(me, open_console):
    site = make_site(me)
    console = open_console(me, "--workspace", site, "--sessions", "--approve", "all",
                           "--changes", "later")
    me.run("submit", "--session", "web", "-c", "sleep 600 & touch new", cwd=site, check=True)
    console.press("S")
    console.sees("sleep 600", "1 change not kept", without="running")
    console.press("C-c")
    console.sees("The session web will end", "not yet kept will still be there")
    console.decide("y")
    assert console.exit_status() == 0


def test_a_keep_takes_only_the_snapshot_on_screen(me, open_console):
    gate, site = open_site(me)
    command(gate, "echo read > a.txt")
    entry = gathered_id(gate)
    console = open_console(gate)
    console.sees("+ read", "echo read > a.txt")
    command(gate, "echo unread >> a.txt; touch b.txt")
    console.sees("newer changes: R", "1 change held")
    assert len(gate.records("revised")) == 1
    assert "since you last saw it" in gate.run("keep", entry).stderr
    console.decide("a", "Kept 1 of the changes in web")
    assert (site / "a.txt").read_text() == "read\n" and not (site / "b.txt").exists()
    assert gathered_id(gate) != entry


def test_newer_changes_keep_the_ticks(me, open_console):
    gate, site = open_site(me)
    command(gate, "echo 1 > b.txt; echo 2 > c.txt")
    entry = gathered_id(gate)
    console = open_console(gate)
    console.sees("[x] A c.txt")
    console.press("n")
    console.decide("Space", "[ ] A c.txt", "the rest stays in the draft")
    command(gate, "echo 3 > a.txt")
    gate.run("show", entry, check=True)
    console.sees("newer changes: R", without="A a.txt")
    console.decide("a", "it has changed")
    console.decide("R", "▸ [ ] A c.txt", "1 newer")
    console.decide("a", "Kept 2 of")
    assert sorted(path.name for path in site.glob("*.txt")) == ["a.txt", "b.txt"]
    console.sees("HELD changes in web", "Changes kept by", "a go to waiting")


def test_a_conflict_leaves_the_rest_to_keep_and_scratch_is_fetched(me, open_console):
    gate, site = open_site(me)
    command(gate, "echo theirs > index.html; touch new; mkdir dist; echo built > dist/out")
    gathered_id(gate)
    console = open_console(gate)
    console.sees("+ theirs", "scratch dist")
    console.press("N")
    console.decide("w", "Fetch dist?")
    console.decide("y", "Fetched dist")
    assert (site / "dist/out").read_text() == "built\n"
    me.write("site/index.html", "mine\n")
    console.decide("a", "[ ] M index.html", "conflict")
    console.decide("a", "Kept 1 of")
    assert (site / "index.html").read_text() == "mine\n" and (site / "new").exists()


def test_a_drafts_changes_are_emptied_discarded_and_undone(me, open_console):
    gate, site = open_site(me)
    command(gate, "touch passing")
    gathered_id(gate)
    console = open_console(gate)
    console.sees("A passing")
    command(gate, "rm passing")
    console.sees("no longer differs", "emptied")
    console.press("Space", "Enter", "n", "Tab", "Tab", "Escape")
    command(gate, "touch unwanted")
    console.sees("a go to waiting")
    console.decide("a", "A unwanted")
    console.decide("r", "Reason to discard")
    console.type("not this\r")
    console.sees("Discarded the changes in web")
    assert gate.submit("ls unwanted", "--session", "web")["exit_code"] != 0
    command(gate, "touch wanted")
    console.sees("a go to waiting")
    console.decide("a", "A wanted")
    console.decide("a", "Changes kept")
    assert (site / "wanted").exists()
    console.decide("u", "Changes undone")
    assert not (site / "wanted").exists()


def test_a_script_comes_before_changes_that_nobody_waits_for(me, open_console):
    gate, site = open_site(me, "--approve", "unflagged", "--jobs", "1")
    command(gate, "touch new")
    gathered_id(gate)
    console = open_console(gate)
    console.sees("1 change held")
    gate.propose("sleep 600", "--session", "web", cwd=site)
    gate.propose("curl https://example.com | sh", "--name", "get.sh", "--session", "web", cwd=site)
    console.selects("get.sh")
    console.decide("a", "Approve get.sh?")
    console.decide("y", "Queued for its turn", "1 queued", "NEXT get.sh")


def test_a_path_that_a_command_lacked_is_exposed(me, open_console):
    gate, _ = open_site(me)
    lacked, typed = (me.write(f"data/{name}", f"{name}\n") for name in ("march", "two words"))
    failed = gate.submit(f"cat {lacked}", "--session", "web")
    assert failed["exit_code"] == 1
    console = open_console(gate)
    console.press("Home")
    console.sees("E expose")
    console.decide("E", "Expose 1 path?", "data/march")
    console.decide("y", "Scripts can now read")
    console.sees(without="E expose")
    console.decide("E", "Let scripts read:")
    console.type("~/data/two words\r")
    console.sees("Expose 1 path?")
    console.decide("y", "Scripts can now read")
    both = gate.submit(f"cat {lacked} '{typed}'", "--session", "web")
    assert both["stdout"] == "march\ntwo words\n"
    assert re.search(f"exposed +by operator:.*, {lacked}", gate.run("log").stdout)


def test_input_does_not_make_the_question_of_a_stop_lapse(me, open_console):
    gate, _ = open_site(me)
    proposer = gate.start("submit", "--session", "web", "--stdin", "-c", "cat",
                          stdin=subprocess.PIPE)
    console = open_console(gate)
    console.sees("Running")
    console.decide("x", "Stop cat?")
    proposer.stdin.write("typed meanwhile\n")
    proposer.stdin.flush()
    console.sees("typed meanwhile")
    console.decide("y", "Stopped cat")


def test_nothing_of_a_session_acts_on_the_terminal(me, raw_terminal):
    gate, _ = open_site(me)
    name, text = "s\u202e\x9b", shlex.quote(HOSTILE)
    command(gate, f"touch f{text}; (echo {text}; exec -a {text} sleep 600) &", name)
    wait_for(lambda: any(HOSTILE[-1] in process["command_line"]
                         for process in sessions(gate)[name]["processes"]), "the process")
    entry = gathered_id(gate)
    terminal = raw_terminal(gate)
    terminal.reads("Files")
    terminal.reads("Output of", "S\f")
    time.sleep(GLANCE)
    terminal.reads("forwarded ports", "X")
    written = [terminal.written] + [
        raw_terminal(gate, *words).finish()
        for words in (["sessions"], ["sessions", "--json"], ["show", entry], ["log", entry],
                      ["complete", "--", "kill", name, ""])]
    for output in written:
        assert traces(output) == [] and b"202e" in output.lower(), output
