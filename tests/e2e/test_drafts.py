"""Sessions on drafts: what they share, and how their changes reach the workspace."""

import os
import signal
from pathlib import Path

import pytest
from drafts import LATER, command, gathered, only_gathered, output, serve, stored_drafts
from harness import wait_for
from test_crash_sessions import descendants
from trees import hold, kinds, project, texts

KEEP = ("--changes", "keep")
IN_SESSION = ("--session", "s")
MAKEFILE = "out: src\n\tcp src out\n"


def test_a_server_lives_from_one_command_to_the_next(user):
    gate = serve(user, project(user, {"page": "served\n"}), "--jobs", "1", "--timeout", "20")
    output(gate, "python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 & echo $! >/tmp/pid")
    fetch = "curl -fsS --retry 50 --retry-connrefused --retry-delay 1 127.0.0.1:8000/page"
    assert output(gate, fetch) == "served\n"
    assert "http.server" not in output(gate, "ps -e -o args", "another")
    assert "http.server" in output(gate, "ps -e -o args")
    output(gate, "kill $(cat /tmp/pid); while kill -0 $(cat /tmp/pid); do sleep 0.01; done")


def test_home_and_tmp_last_and_nothing_of_them_is_stored(me):
    gate = serve(me, project(me))
    output(gate, "head -c 3M /dev/urandom | tee /tmp/big >~/big")
    assert output(gate, "cmp /tmp/big ~/big && echo same") == "same\n"
    assert output(gate, "ls -A /tmp ~ | grep -c big || true", "another") == "0\n"
    assert output(gate, "ls /tmp") == "big\n"
    assert not list(gate.dir.glob("blobs/*"))
    gate.close()
    gate.open()
    wait_for(lambda: not list(gate.dir.glob("sessions/*/tmp/big")), "/tmp to be removed")


def test_a_session_is_roomier_unless_settings_say_otherwise(me):
    top = project(me)
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2
    for options, memory in [((), pytest.approx(half, abs=64 << 20)), (("--memory", "1G"), 1 << 30)]:
        gate = serve(me, top, *options)
        limits = gate.show(command(gate, ":")["id"])["limits"]
        assert (limits["memory"], limits["cpus"]) == (memory, len(os.sched_getaffinity(0)))
    assert gate.show(gate.submit(":")["id"])["limits"]["disk"] == 1 << 30


def test_a_command_that_waits_for_a_place_is_shown_as_queued(me):
    gate = serve(me, project(me), "--jobs", "1")
    first, second = (gate.propose(code, *IN_SESSION) for code in ("sleep 600", "echo ran"))
    assert [row.get("queued", False) for row in gate.list()] == [False, True]
    gate.run("stop", first, check=True)
    assert gate.json("wait", second)["stdout"] == "ran\n"


def test_an_edit_reaches_the_next_command_and_a_secret_never(user):
    top = project(user, {"a": "1\n"})
    gate = serve(user, top)
    output(gate, "sleep 600 & echo $! >/tmp/pid")
    user.write(top / ".env", "TOKEN=canary\n")
    user.write(top / "a.new", "2\n").rename(top / "a")
    assert output(gate, "cat a; ls -A; kill -0 $(cat /tmp/pid)") == "2\na\n"


def test_each_command_has_its_second_look_and_they_are_kept_in_order(me):
    top = project(me, {"a": "0\n"})
    gate = serve(me, top)
    first = hold(gate, "echo 1 >>a; echo >one", *IN_SESSION)
    second = hold(gate, "echo 2 >>a; echo >two", *IN_SESSION)
    assert kinds(second) == {"a": "modified", "two": "added"} and texts(top) == {"a": "0\n"}
    for held in first, second:
        gate.run("keep", held["id"], check=True)
    assert texts(top) == {"a": "0\n1\n2\n", "one": "\n", "two": "\n"}
    assert command(gate, ":")["changes"] == []


@pytest.mark.parametrize("mode", ["review", "later"])
def test_make_rebuilds_after_a_discard_or_an_undo_and_the_agent_is_told(me, mode):
    top = project(me, {"src": "good\n", "Makefile": MAKEFILE})
    gate = serve(me, top, "--scratch", "out", "--changes", mode)

    def change():
        code = "echo bad >src; make -s"
        if mode == "review":
            return hold(gate, code, *IN_SESSION)["id"]
        command(gate, code)
        return only_gathered(gate)

    gate.run("discard", id := change(), "-m", "not this", check=True)
    after = command(gate, "make -s; cat out")
    told = gate.json("wait", id)["message"] if mode == "review" else str(after["notes"])
    assert after["stdout"] == "good\n" and "not this" in told
    gate.run("keep", id := change(), check=True)
    gate.run("undo", id, check=True)
    after = command(gate, "make -s; cat out")
    assert after["stdout"] == "good\n" and "undone" in str(after["notes"])


def test_later_changes_gather_as_one_entry_that_says_who_made_them(user):
    top = project(user)
    gate = serve(user, top, *LATER)
    first, second = (command(gate, f"echo >{name}") for name in ("one", "two"))
    shown = gate.show(only_gathered(gate))
    assert {change["path"]: change["made_by"] for change in shown["changes"]} == {
        "one": [first["id"]], "two": [second["id"]]}
    assert not texts(top)
    gate.run("keep", shown["id"], "one", check=True)
    assert output(gate, "ls") == "one\ntwo\n" and list(texts(top)) == ["one"]
    assert kinds(gate.show(only_gathered(gate))) == {"two": "added"}
    output(gate, "rm two")
    wait_for(lambda: not gathered(gate), "the entry to end")
    gate.run("log", "verify", check=True)


def test_what_is_kept_is_what_was_shown(me):
    top = project(me)
    gate = serve(me, top, *LATER)
    output(gate, "echo shown >a")
    shown = gate.show(only_gathered(gate))
    output(gate, "echo unseen >a; echo >b")
    assert only_gathered(gate) == shown["id"]
    gate.run("keep", shown["id"], check=True)
    assert texts(top) == {"a": "shown\n"}
    rest = gate.show(only_gathered(gate))
    assert kinds(rest) == {"a": "modified", "b": "added"}
    output(gate, "echo >c")
    gate.show(rest["id"])
    assert "has changed" in gate.run("keep", rest["id"], "--digest", rest["changes_digest"]).stderr
    gate.run("keep", rest["id"], check=True)
    assert texts(top) == {"a": "unseen\n", "b": "\n", "c": "\n"}


def test_the_list_follows_the_draft_until_somebody_reads_it(me):
    gate = serve(me, top := project(me), *LATER)
    for count, name in enumerate("abc", 1):
        output(gate, f"echo >{name}")
        (row,) = [row for row in gate.list() if row["kind"] == "changes"]
        assert len(row["changes"]) == count
    gate.run("keep", row["id"], check=True)
    assert sorted(texts(top)) == list("abc")


def test_a_background_process_adds_to_the_entry(me):
    gate = serve(me, top := project(me), *LATER)
    output(gate, "(until [ -e go ]; do sleep 0.01; done; echo >late) >/dev/null 2>&1 &")
    me.write(top / "go", "")
    assert kinds(gate.show(only_gathered(gate))) == {"late": "added"}


def test_a_path_changed_on_both_sides_overwrites_neither(me):
    top = project(me, {"a": "base\n"})
    gate = serve(me, top, *LATER)
    output(gate, "echo agent >a; echo >b")
    me.write(top / "a", "mine\n")
    assert output(gate, "cat a") == "agent\n"
    id = only_gathered(gate)
    assert "conflict" in gate.run("keep", id).stderr and texts(top) == {"a": "mine\n"}
    gate.run("keep", id, "b", check=True)
    gate.run("discard", only_gathered(gate), check=True)
    assert output(gate, "cat a") == "mine\n" and texts(top) == {"a": "mine\n", "b": "\n"}


def test_an_approval_with_its_changes_keeps_only_that_commands(me):
    top = project(me)
    gate = me.serve("--workspace", top, "--sessions", *LATER)
    for name, words in ("unseen", ()), ("wanted", ("--keep",)):
        gate.run("approve", id := gate.propose(f"echo >{name}", *IN_SESSION), *words, check=True)
        gate.run("wait", id, check=True)
    assert list(texts(top)) == ["wanted"]
    assert kinds(gate.show(only_gathered(gate))) == {"unseen": "added"}


def test_scratch_is_listed_folded_and_fetched_by_name(me):
    top = project(me, {"report.pdf": "only copy\n"})
    gate = serve(me, top, "--scratch", "dist", *KEEP)
    built = command(gate, "mkdir -p dist/js; echo app >dist/js/app.js")
    assert (built["scratch"], built["changes"]) == (["dist"], [])
    gate.run("keep", built["id"], "dist", check=True)
    assert texts(top) == {"report.pdf": "only copy\n", "dist/js/app.js": "app\n"}
    command(gate, "mv report.pdf dist/")
    assert texts(top) == {"dist/report.pdf": "only copy\n", "dist/js/app.js": "app\n"}


def test_a_clean_draft_goes_to_the_next_session_and_one_with_work_does_not(me):
    gate = serve(me, project(me), "--scratch", "build", *LATER)
    output(gate, "mkdir build; echo warm >build/o", "first")
    assert output(gate, "cat build/o; echo >work", "second") == "warm\n"
    assert len(stored_drafts(gate)) == 1
    assert output(gate, "ls; cat build/o", "first") == "build\nwarm\n"
    assert output(gate, "ls", "second") == "build\nwork\n" and len(stored_drafts(gate)) == 2


@pytest.mark.parametrize("stop", ["close", "kill"])
@pytest.mark.parametrize("options", [(), LATER], ids=["review", "later"])
def test_unkept_work_outlives_the_gate(me, stop, options):
    top = project(me)
    gate = serve(me, top, *options)
    id = gate.propose("echo work >a; echo $((1000 * 77))-written; sleep 600", *IN_SESSION)
    wait_for(lambda: "77000-written" in gate.run("show", id).stdout, "the write")
    getattr(gate, stop)()
    gate.open()
    (id,) = wait_for(lambda: [row["id"] for row in gate.list() if row["status"] == "held"])
    gate.run("keep", id, check=True)
    assert texts(top) == {"a": "work\n"} and output(gate, "cat a") == "work\n"


def in_a_draft(gate, top, name):
    return wait_for(lambda: list(gate.dir.glob(f"drafts/*/copy/tree{top}/{name}")), name)[0]


def test_a_background_write_just_before_the_gate_stops_is_not_lost(me):
    top = project(me)
    gate = serve(me, top, *LATER)
    output(gate, "(until [ -e go ]; do sleep 0.01; done; echo work >late) >/dev/null 2>&1 &")
    me.write(top / "go", "")
    in_a_draft(gate, top, "late")
    wait_for(lambda: "idle" in gate.run("sessions").stdout, "the process to end")
    gate.close()
    gate.open()
    assert output(gate, "cat late") == "work\n"


def test_what_a_failed_run_wrote_is_not_kept_with_the_next(me):
    top = project(me, {"a": "1\n"})
    gate = serve(me, top, "--scratch", "build", *KEEP)
    id = gate.propose("echo half >half; sleep 600")
    in_a_draft(gate, top, "half")
    family = list(descendants(gate.process.pid))
    shell = next(pid for pid in family if Path(f"/proc/{pid}/comm").read_text() == "sh\n")
    os.kill(family[family.index(shell) - 1], signal.SIGKILL)  # its sandbox's init
    gate.reaches(id, "error")
    assert gate.submit("ls")["stdout"] == "a\n" and texts(top) == {"a": "1\n"}


@pytest.mark.parametrize("options", [(), LATER], ids=["review", "later"])
def test_an_edited_file_cannot_be_read_once_it_is_hidden(me, options):
    top = project(me, {"private/conf": "canary\n", "a": ""})
    gate = serve(me, top, *options)
    gate.reaches(gate.propose("echo edit >>private/conf", *IN_SESSION), "held", "done")
    (id,) = wait_for(lambda: [row["id"] for row in gate.list() if row["status"] == "held"])
    gate.close()
    gate.options += ("--hide", "private")
    gate.open()
    refused = gate.submit("cat private/conf", *IN_SESSION)
    assert refused["status"] == "error" and "edit of private/conf" in refused["message"]
    assert in_a_draft(gate, top, "private/conf").read_text() == "canary\nedit\n"
    gate.run("show", id, check=True)
    gate.run("discard", id, check=True)
    assert output(gate, "ls") == "a\n"


def test_a_run_with_no_session_does_not_see_what_another_left_held(me):
    top = project(me, {"a": "base\n"})
    gate = serve(me, top, "--scratch", "build")
    held = hold(gate, "echo held >a; mkdir build; echo >build/o; sleep 600 & echo >/tmp/t")
    after = gate.submit("cat a; ls build /tmp; ps -e -o args")["stdout"]
    assert after.startswith("base\n") and "o\n" in after
    assert "sleep" not in after and "\nt\n" not in after
    gate.run("keep", held["id"], check=True)
    assert gate.submit("cat a")["stdout"] == "held\n"


def test_without_a_workspace_files_go_back_to_the_proposer(me):
    me.write("in.txt", "input\n")
    gate = me.serve("--sessions", "--approve", "all", *KEEP)
    result = command(gate, "tr a-z A-Z <in.txt >up.txt", "s", "--input", "in.txt", "--out", "out")
    assert kinds(result) == {"up.txt": "added"} and texts(me.home / "out") == {"up.txt": "INPUT\n"}
    assert command(gate, "cat up.txt")["changes"] == []
