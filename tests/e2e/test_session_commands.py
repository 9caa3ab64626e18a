"""What an operator's subcommands say of sessions and of a draft's changes, and do to them."""

import re
import socket

from console_scenes import command, fetch_page, gathered_id, open_site, serve_page, sessions
from harness import wait_for


def test_sessions_are_listed_and_ended(me):
    gate, _ = open_site(me)
    assert gate.run("sessions", check=True).stdout == "There are no sessions.\n"
    assert sessions(gate) == {}
    pid = serve_page(gate, 3000)
    command(gate, "true", "$(id)")
    listing = gate.run("sessions", check=True).stdout
    assert re.search(rf"^web .* from builder\n.*COMMAND\n +{pid} .*python3 server.py 3000\n"
                     r" +port 3000\n", listing, re.MULTILINE), listing

    def completions(*words):
        return [line.split("\t")[0]
                for line in gate.run("complete", "--", *words).stdout.splitlines()]

    assert completions("end", "") == ["web"]
    assert completions("forward", "web", "") == ["3000"]
    assert completions("kill", "web", "") == [str(pid)]
    for words, cause in [(("end", "nobody"), "no session"), (("kill", "web", "999"), "no process"),
                         (("kill", "web", "one"), "one"), (("forward", "web", "70000"), "PORT")]:
        refused = gate.run(*words)
        assert refused.returncode == 125 and cause in refused.stderr, refused

    gate.run("kill", "web", pid, check=True)
    wait_for(lambda: not sessions(gate)["web"]["processes"], "the server to end")
    gate.run("end", "web", check=True)
    assert list(sessions(gate)) == ["$(id)"]
    log = gate.run("log", check=True).stdout
    assert f"session web, process {pid}, by operator:" in log
    assert re.search("session-ended +session web, by operator:", log)


def test_a_port_that_is_taken_gives_way_unless_it_was_named(me):
    gate, _ = open_site(me)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        serve_page(gate, port)
        assert gate.run("forward", "web", f"{port}:{port}").returncode == 125
        printed = gate.run("forward", "web", port, check=True).stdout
    assert re.fullmatch(r"127\.0\.0\.1:\d+\n", printed) and printed != f"127.0.0.1:{port}\n"
    assert fetch_page(printed.strip()) == "from the session"
    assert gate.run("forward", "web", port, check=True).stdout == printed
    assert f"port {port}, forwarded to {printed}" in gate.run("sessions").stdout
    assert f"session web, port {port}, at {printed.strip()}, by " in gate.run("log").stdout


def test_a_command_that_waits_for_its_turn_is_queued(me):
    gate, site = open_site(me, "--jobs", "1")
    first, second = (gate.propose("sleep 600", "--session", "web", cwd=site) for _ in range(2))
    wait_for(lambda: re.search(f"{second} +queued", gate.run("list").stdout), "the queue")
    assert [entry.get("queued") for entry in gate.list()] == [None, True]
    assert gate.run("show", second).stdout.startswith(f"{second}  queued")
    gate.run("stop", first, check=True)
    wait_for(lambda: re.search(f"{second} +running", gate.run("list").stdout), "its turn")


def test_a_drafts_changes_say_which_commands_made_them(me):
    gate, site = open_site(me)
    first = command(gate, "echo one > a.txt")
    second = command(gate, "echo two >> a.txt; mkdir dist; date > dist/out")
    entry = gathered_id(gate)
    shown = gate.run("show", entry, check=True).stdout
    assert re.search(f"by +{first}  echo one > a.txt\n +by +{second}  echo two", shown)
    assert "+two" in shown and "dist, written to" in shown
    assert "Script" not in shown and "Language" not in shown
    assert [found["kind"] for found in gate.list() if found["id"] == entry] == ["changes"]

    digest = gate.show(entry)["changes_digest"]
    command(gate, "echo three > b.txt")
    assert gate.show(entry)["changes_digest"] != digest
    for verb in "keep", "discard":
        assert "has changed" in gate.run(verb, entry, "--digest", digest).stderr
    gate.run("keep", entry, "a.txt", check=True)
    assert (site / "a.txt").read_text() == "one\ntwo\n" and not (site / "b.txt").exists()

    story = gate.run("log", entry, check=True).stdout
    assert story.startswith(f"{entry}  done, changes kept") and "Fault" not in story
    for words in ("gathered  changes in web", "revised  1 change", "revised  2 changes",
                  "revising  the draft has moved on", f"{first}  `echo one > a.txt`"):
        assert words in story, story
    gate.run("log", "export", me.home / "export", check=True)
    page = next((me.home / "export").glob("*.html")).read_text()
    assert re.search('class="story good">.*changes in web', page)
    assert f"{first}  `echo one &gt; a.txt`" in page
