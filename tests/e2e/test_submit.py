"""`signoff submit`, `wait` and `withdraw`, as a proposer uses them."""

import json
import os
import pty
import signal
import subprocess

import pytest
from harness import DEADLINE, wait_for
from pipe_support import logged, next_line, settles, waiting_id

WIDE_ENCODINGS = [f"utf-{bits}-{order}{mark}" for bits in (16, 32) for order in ("le", "be")
                  for mark in ("", " marked")]


@pytest.fixture
def gate(me):
    return me.serve()


@pytest.fixture
def open_gate(me):
    return me.serve("--approve", "all", "--changes", "keep")


def test_it_stands_in_for_an_interpreter(user):
    gate = user.serve("--approve", "all")
    script = user.write("job.sh", r'''printf '\0\377\033[1m%s|' "$@"; printf 'e\r' >&2; exit 7''')
    done = gate.run("submit", script, "--", "a b", "--json", b"\xfe", text=False)
    assert done.stdout == b"".join(b"\0\xff\033[1m%s|" % a for a in (b"a b", b"--json", b"\xfe"))
    assert (done.stderr, done.returncode) == (b"e\r", 7)
    assert gate.list()[0]["name"] == "job.sh"
    settles(gate)


def test_a_terminal_gets_no_control_sequence(open_gate):
    ours, theirs = pty.openpty()
    code = r"printf 'a\033]0;title\007b\n'; printf '\033[2Jc\n' >&2"
    open_gate.run("submit", "--lang", "sh", "-c", code, stdout=theirs, stderr=theirs, check=True)
    shown = b""
    while not shown.endswith(b"c\r\n"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"title" in shown and b"\033" not in shown and b"\007" not in shown


def test_the_result_has_every_documented_key(open_gate):
    assert open_gate.submit("echo hi").keys() >= {
        "id", "status", "decided_by", "message", "edit", "flags", "exit_code", "stop_reason",
        "stdout", "stderr", "dropped_bytes", "observed", "changes", "changes_status"}


def test_a_timeout_is_124(open_gate):
    done = open_gate.run("submit", "--lang", "sh", "--timeout", "0.1", "-c", "sleep 100")
    assert done.returncode == 124 and "timed out" in done.stderr


def test_cut_output_is_told(me):
    done = me.serve("--approve", "all", "--output", "1k").run("submit", "-c", "print(5000 * 'x')")
    assert "3977 bytes were dropped" in done.stderr


def test_the_proposer_sees_each_wait_for_a_person(gate):
    proposer = gate.start("submit", "--lang", "sh", "-c", "echo hi; : > new")
    id = waiting_id(proposer)
    gate.run("approve", id, check=True)
    assert "waiting for a person to review its file changes" in next_line(proposer.stderr)
    gate.run("discard", id, check=True)
    out, err = proposer.communicate(timeout=DEADLINE)
    assert (out, proposer.returncode) == ("hi\n", 0) and "discarded" in err


def test_a_rejection_gives_its_reason(gate):
    proposer = gate.start("submit", "--lang", "sh", "-c", "echo hi")
    gate.run("reject", waiting_id(proposer), "-m", "not\033[2J today", check=True)
    out, err = proposer.communicate(timeout=DEADLINE)
    assert (out, proposer.returncode) == ("", 126)
    assert "did not run" in err and " today" in err and "\033" not in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_interrupting_submit_withdraws(gate, number):
    proposer = gate.start("submit", "--lang", "sh", "-c", ":",
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    id = waiting_id(proposer)
    proposer.send_signal(number)
    assert proposer.wait(DEADLINE) == -number
    gate.reaches(id, "withdrawn")
    assert gate.run("wait", id).returncode == 126
    settles(gate)


def test_interrupting_submit_cancels_its_run(open_gate):
    proposer = open_gate.start("submit", "--lang", "sh", "--id", "long", "-c", "sleep 100")
    wait_for(lambda: open_gate.records("approved"), "the run")
    proposer.terminate()
    assert open_gate.json("wait", "long")["stop_reason"] == "cancelled"


def test_interrupting_wait_withdraws_nothing(gate):
    id = gate.propose("echo later")
    waiter = gate.start("wait", id)
    assert waiting_id(waiter) == id
    waiter.kill()
    waiter.wait(DEADLINE)
    gate.run("approve", id, check=True)
    assert [gate.run("wait", id).stdout for _ in range(2)] == ["later\n"] * 2


def test_withdraw(gate):
    proposer = gate.start("submit", "--lang", "sh", "-c", ":")
    id = waiting_id(proposer)
    assert gate.run("withdraw", id, check=True).stdout == f"withdrew {id}\n"
    assert proposer.wait(DEADLINE) == 126

    running, over = gate.propose("sleep 100"), gate.propose(":")
    gate.run("approve", running, check=True)
    assert gate.run("withdraw", running, check=True).stdout == f"cancelled {running}\n"
    gate.run("approve", over, check=True)
    gate.run("wait", over, check=True)
    late = gate.run("withdraw", over)
    assert late.returncode == 125 and "already done" in late.stderr


@pytest.mark.parametrize("command", ["wait", "withdraw"])
def test_an_unknown_id_is_an_error(gate, command):
    for id in ("nobody", "../audit.jsonl", ""):
        done = gate.run(command, id)
        assert done.returncode == 125 and id in done.stderr


def test_an_id_never_runs_twice(open_gate):
    code = "cat /proc/sys/kernel/random/uuid"
    first, again = (open_gate.submit(code, "--id", "once") for _ in range(2))
    assert first["stdout"] == again["stdout"] != ""
    other = open_gate.run("submit", "--id", "once", "--lang", "sh", "-c", "echo other")
    assert other.returncode == 125 and "once" in other.stderr
    assert len(open_gate.records("approved")) == 1
    assert open_gate.json("wait", "once")["stdout"] == first["stdout"]


def test_a_malformed_proposal_is_told_and_logged(open_gate):
    for words in ([], ["--no-wait"]):
        done = open_gate.run("submit", "--lang", "cobol", "-c", "x", *words)
        assert done.returncode == 125 and 'unknown language "cobol"' in done.stderr
    logged(open_gate, "unknown language")


def test_a_script_may_be_as_large_as_the_limit(open_gate):
    code = "#" + "\necho end".rjust((4 << 20) - 1, "x")
    assert open_gate.submit(code)["stdout"] == "end\n"
    with open("/dev/zero") as endless:
        done = open_gate.run("submit", "-", stdin=endless)
    assert done.returncode == 125 and "limit of 4 MiB" in done.stderr
    logged(open_gate, "limit of 4 MiB")


def test_bad_usage_is_named(open_gate):
    for words, cause in [(["missing.py"], "missing.py"), (["-c", ":", "a.sh"], "either"),
                         (["-c", ":", "--input", "missing.csv"], "missing.csv"),
                         (["-c", ":", "--no-wait", "--out", "x"], "signoff wait")]:
        done = open_gate.run("submit", *words)
        assert done.returncode == 125 and cause in done.stderr
    assert open_gate.list() == []


def test_inputs_go_in_and_kept_files_come_out(user):
    gate = user.serve("--approve", "all", "--changes", "keep")
    user.write("a.csv", "1\n")
    user.write("data/deep/b.csv", "2\n")
    user.write("data/.env", "KEY=canary\n")
    code = "mkdir sum; cat a.csv data/deep/b.csv data/.env > sum/all 2>/dev/null; chmod +x sum/all"
    done = gate.run("submit", "--lang", "sh", "-c", code, "--input", "a.csv", "--input", "data",
                    "--out", "new/out", check=True)
    out = user.home / "new/out"
    assert [str(path.relative_to(out)) for path in out.rglob("*")] == ["sum", "sum/all"]
    assert (out / "sum/all").read_text() == "1\n2\n" and os.access(out / "sum/all", os.X_OK)
    assert "data/.env" in done.stderr
    settles(gate)


def test_kept_files_can_be_fetched_later(me, open_gate):
    hint = open_gate.run("submit", "--lang", "sh", "-c", "echo 1 > f", check=True).stderr
    words = hint.split("signoff ")[-1].replace("DIR", "got").split()
    me.write("got", "in the way")
    failed = open_gate.run(*words)
    assert failed.returncode == 125 and "cannot write the kept files" in failed.stderr
    (me.home / "got").unlink()
    open_gate.run(*words, check=True)
    assert (me.home / "got/f").read_text() == "1\n"


def test_out_removes_nothing_and_follows_no_link(me, open_gate):
    me.write("data/a", "input")
    me.write("data/.env", "withheld")
    (me.home / "made").symlink_to(me.folder("elsewhere"))
    open_gate.run("submit", "--lang", "sh", "-c", "rm -r data; mkdir made; echo 1 > made/f",
                  "--input", "data", "--out", ".")
    assert sorted(os.listdir(me.home / "data")) == [".env", "a"]
    assert os.listdir(me.home / "elsewhere") == []


def test_out_overwrites_no_secret(me, gate):
    secret = me.write("data/.env", "mine")
    id = gate.propose("echo new | tee data/.env > data/a", "--input", "data")
    gate.run("approve", id, check=True)
    gate.reaches(id, "held")
    gate.run("keep", id, check=True)
    assert "Not written" in gate.run("wait", id, "--out", ".", check=True).stderr
    assert (secret.read_text(), (me.home / "data/a").read_text()) == ("mine", "new\n")


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text()
            for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("fetch_later", [False, True])
def test_out_keeps_both_of_what_changed_meanwhile(me, fetch_later):
    gate = me.serve("--changes", "keep")
    for name in "edited", "backdated", "untouched", "agreed", "old", "edited.signoff":
        me.write(f"work/{name}", "old")
    work, elsewhere = me.home / "work", me.write("elsewhere/a", "mine").parent
    code = ("mkdir clash moved; for name in edited backdated untouched agreed old created folder "
            "clash/a moved/a; do printf script > $name; done")
    words = ["submit", "--lang", "sh", "-c", code, "--input", "edited", "--input", "untouched"]
    if fetch_later:
        id = gate.run(*words, "--no-wait", cwd=work, check=True).stdout.strip()
    else:
        proposer = gate.start(*words, "--out", ".", cwd=work)
        id = waiting_id(proposer)
    for name in "edited", "backdated", "created", "clash", "folder/a":
        me.write(f"work/{name}", "mine")
    os.utime(work / "backdated", (1, 1))
    me.write("work/agreed", "script")
    elsewhere.rename(work / "moved")
    gate.run("approve", id, check=True)
    if fetch_later:
        proposer = gate.start("wait", id, "--out", ".", cwd=work)
    said = proposer.communicate(timeout=DEADLINE)[1]
    expected = {
        **dict.fromkeys(["edited", "backdated", "created", "clash", "folder/a", "moved/a"], "mine"),
        **dict.fromkeys(["untouched", "agreed", "old", "edited.signoff-2", "backdated.signoff",
                         "created.signoff", "clash.signoff/a", "folder.signoff", "moved/a.signoff"],
                        "script"),
        "edited.signoff": "old"}
    assert (proposer.returncode, tree(work)) == (0, expected)
    assert said.count("changed after the proposal was sent") == 6 and "edited.signoff-2" in said


def test_fetching_again_spares_an_edit_and_adds_one_copy(me, open_gate):
    id = open_gate.submit("printf 1 | tee a > b", "--out", "out")["id"]
    me.write("out/a", "mine")
    open_gate.close()
    open_gate.open()
    for _ in range(2):
        assert "a.signoff" in open_gate.run("wait", id, "--out", "out", "--json").stderr
        assert tree(me.home / "out") == {"a": "mine", "a.signoff": "1", "b": "1"}


def test_a_run_replaces_what_the_one_before_it_returned(me, open_gate):
    for number in range(10):
        me.write("out/note", "mine")
        open_gate.submit(f"printf {number} | tee note > count", "--out", "out")
        assert tree(me.home / "out") == {"note": str(number), "count": str(number)}


@pytest.mark.parametrize("encoding", WIDE_ENCODINGS)
def test_utf_16_is_named_wherever_it_is_refused(me, gate, encoding):
    def wide(text):
        name, _, mark = encoding.partition(" ")
        return (("\ufeff" if mark else "") + text).encode(name)

    me.write("script.py", wide("print(1)\n"))
    me.write("file.json", wide('{"rules": []}\n'))
    me.write("project/.mcp.json", wide("{}\n"))
    gate.pipe(wide('{"code": "print(1)", "id": "wide"}\n'))
    logged(gate, "UTF-16")
    for done in (gate.run("submit", "script.py"), gate.run("wait", "wide"),
                 me.run("serve", "--config", "file.json", "--dir", "other"),
                 me.run("scan", "--rules", "file.json", input=""),
                 me.run("setup", "claude", "--write", cwd=me.home / "project")):
        assert done.returncode != 0 and "is UTF-16 or UTF-32" in done.stderr, done
    assert gate.list() == []


def test_discarded_files_stay_out(me):
    gate = me.serve("--approve", "all", "--changes", "discard")
    done = gate.run("submit", "--lang", "sh", "-c", "echo 1 > f", "--out", "got")
    assert "discarded" in done.stderr and not (me.home / "got").exists()


def test_no_gate_is_said_at_once(me, gate):
    gate.kill()
    for words in (["--dir", gate.dir], ["--dir", "nowhere"], []):
        done = me.run("submit", *words, "-", stdin=subprocess.PIPE)
        assert done.returncode == 125
        assert "no gate is running" in done.stderr and "signoff serve" in done.stderr


def test_a_waiting_proposer_hears_that_the_engine_died(gate):
    proposer = gate.start("submit", "--lang", "sh", "-c", "echo back")
    id = waiting_id(proposer)
    gate.kill()
    _, err = proposer.communicate(timeout=DEADLINE)
    assert proposer.returncode == 125 and f"signoff wait {id}" in err
    gate.open()
    gate.run("approve", id, check=True)
    assert gate.run("wait", id).stdout == "back\n"


def test_so_does_one_that_was_never_answered(gate):
    gate.process.send_signal(signal.SIGSTOP)
    proposer = gate.start("submit", "--lang", "sh", "-c", ":")
    wait_for(lambda: list(gate.inbox.parent.glob("*.reply")), "the call")
    gate.kill()
    gate.open()
    assert proposer.wait(DEADLINE) == 125
    settles(gate)


def test_a_proposer_finds_the_gate_for_its_folder(me):
    def serve(*words):
        process = me.start("serve", "--approve", "all", *words, stderr=subprocess.STDOUT)
        while "ready" not in next_line(process.stdout):
            pass
        return process

    def where(folder):
        return me.run("submit", "--json", "--lang", "sh", "-c", "cat which", cwd=me.folder(folder))

    for name in ("outer", "outer/inner"):
        me.write(f"{name}/which", name)
    serve("--workspace", "outer")
    inner = serve("--workspace", "outer/inner")
    assert json.loads(where("outer").stdout)["stdout"] == "outer"
    assert json.loads(where("outer/inner").stdout)["stdout"] == "outer/inner"
    lost = where("outer-not")
    assert lost.returncode == 125 and str(me.home / "outer/inner") in lost.stderr

    serve()
    assert json.loads(where("outer-not").stdout)["exit_code"] == 1
    inner.kill()
    inner.wait(DEADLINE)
    assert json.loads(where("outer/inner").stdout)["stdout"] == "outer/inner"
