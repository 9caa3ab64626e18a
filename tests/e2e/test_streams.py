"""Output as it comes, input and Ctrl-C, through submit, wait, the hook and MCP."""

import hashlib
import json
import os
import random
import select
import shlex
import signal
import subprocess

import pytest
from harness import DEADLINE, wait_for
from mcp_support import Mcp
from pipe_support import HandMadeCall, next_line, waiting_id
from terminal import raw_terminal_opener  # noqa: F401

# Blocks until release() is called.
PAUSE = "until [ -e /tmp/go ]; do sleep 0.01; done; rm /tmp/go"
PIPE = {"stdin": subprocess.PIPE}


@pytest.fixture
def project(me):
    return me.folder("project")


@pytest.fixture
def serve(me, project):
    def open_gate(*options, approve="all"):
        return me.serve("--workspace", project, "--sessions", "--approve", approve, *options)
    return open_gate


@pytest.fixture
def own_gate(make_user):
    """One whose user is the test's own, for a call that is made by hand."""
    return make_user(os.getuid()).serve("--sessions", "--approve", "all")


def start(gate, code, *words, **options):
    return gate.start("submit", "--session", "s", "--lang", "bash", "-c", code, *words, **options)


def release(gate):
    assert gate.submit("touch /tmp/go", "--session", "s")["exit_code"] == 0


def finish(process, input=None):
    out, err = process.communicate(input, DEADLINE)
    return process.returncode, out, err


def type_into(process, text):
    process.stdin.write(text)
    process.stdin.flush()


def logged_input(gate):
    return [record.get("data", {}).get("text", record["kind"]) for record in gate.records("input")]


def hooked(gate, project, command, agent="codex"):
    event = {"session_id": "s", "cwd": str(project), "tool_name": "Bash",
             "tool_input": {"command": command}}
    answer = json.loads(gate.run("hook", agent, input=json.dumps(event), check=True).stdout)
    return shlex.split(answer["hookSpecificOutput"]["updatedInput"]["command"])[1:]


def test_output_comes_as_it_is_printed_also_to_a_late_wait(serve):
    gate = serve()
    submit = start(gate, f"echo one; echo uno >&2; {PAUSE}; echo two; echo dos >&2; exit 3",
                   "--id", "a")
    assert (next_line(submit.stdout), next_line(submit.stderr)) == ("one\n", "uno\n")
    late, as_json = gate.start("wait", "a"), gate.start("wait", "a", "--json")
    assert (next_line(late.stdout), next_line(late.stderr)) == ("one\n", "uno\n")
    release(gate)
    assert finish(submit) == finish(late) == (3, "two\n", "dos\n")
    assert json.loads(finish(as_json)[1])["stdout"] == gate.run("wait", "a").stdout == "one\ntwo\n"


def test_a_one_offs_output_waits_for_its_end(serve):
    gate = serve()
    submit = gate.start("submit", "--stdin", "--lang", "sh", "-c", "echo early; cat", **PIPE)
    type_into(submit, "a\n")
    wait_for(lambda: logged_input(gate), "the first input")
    type_into(submit, "b\n")
    wait_for(lambda: len(logged_input(gate)) == 2, "the second input")
    assert not select.select([submit.stdout], [], [], 0)[0]
    assert finish(submit) == (0, "early\na\nb\n", "")


def test_output_does_not_wait_for_the_second_look(serve):
    gate = serve()
    submit = start(gate, "echo made; touch file; printf half >&2")
    assert (next_line(submit.stdout), next_line(submit.stderr)) == ("made\n", "half\n")
    id = waiting_id(submit)
    late = gate.start("wait", id)
    assert next_line(late.stdout) == "made\n"
    gate.run("keep", id, check=True)
    assert finish(submit) == (0, "", "") and finish(late)[1] == ""


@pytest.mark.parametrize("size", [4096, 4097, 8192, 8193, 300_000])
def test_what_is_printed_is_what_is_stored_at_any_size(serve, size):
    gate = serve("--output", "8k")
    code = f"import random, os; os.write(1, random.Random(1).randbytes({size}))"
    done = gate.run("submit", "--session", "s", "--id", "a", "--lang", "python", "-c", code,
                    text=False)
    whole = random.Random(1).randbytes(size)
    assert done.stdout == (whole if size <= 8192 else whole[:4096] + whole[-4096:])
    assert (b"were dropped" in done.stderr) == (size > 8192)
    assert gate.run("wait", "a", text=False).stdout == done.stdout


def test_a_pause_at_the_output_limit_is_explained(serve):
    gate = serve("--output", "1k")
    submit = start(gate, f"seq 1000; {PAUSE}")
    assert "the rest comes when it ends" in next_line(submit.stderr)
    release(gate)
    assert finish(submit)[1].endswith("999\n1000\n")


def test_a_proposer_that_does_not_read_holds_nothing_up(serve):
    gate = serve("--output", "16M")
    stalled = start(gate, f"seq 500000; touch /tmp/printed; {PAUSE}; echo end", "--id", "a")
    gate.submit("until [ -e /tmp/printed ]; do sleep 0.01; done", "--session", "s")
    assert [next_line(stalled.stdout) for _ in range(2)] == ["1\n", "2\n"]
    caught_up = b""
    while not caught_up.endswith(b"\n400000\n") and b"\n400000\n" not in caught_up[-70_000:]:
        assert select.select([stalled.stdout], [], [], DEADLINE)[0], "the output stopped"
        caught_up += os.read(stalled.stdout.fileno(), 1 << 16)
    release(gate)
    gate.reaches("a", "done")
    rest = finish(stalled)[1]
    assert caught_up.decode() + rest == "".join(f"{n}\n" for n in range(3, 500001)) + "end\n"


def test_a_terminal_gets_rendered_text_however_it_is_split(serve, raw_terminal):
    gate = serve()
    code = rf"printf 'a\033'; {PAUSE}; printf '[2Jb\303'; {PAUSE}; printf '\251c\342\200'"
    terminal = raw_terminal(gate, "submit", "--session", "s", "--lang", "bash", "-c", code)
    for shown in b"a^[", b"a^[[2Jb":
        wait_for(lambda: terminal.listen() and terminal.written == shown, shown)
        release(gate)
    assert terminal.finish().decode() == "a^[[2Jbéc<E2><80>"


def test_a_client_that_asks_for_no_progress_gets_only_results(own_gate):
    gate = own_gate
    call = HandMadeCall(gate.inbox.parent).listen()
    call.announce(kind="propose", code=f"echo one; {PAUSE}; echo two", language="sh", session="s",
                  id="a")
    wait_for(lambda: gate.records("approved"), "its approval")
    assert next_line(gate.start("wait", "a").stdout) == "one\n"
    assert not select.select([call.replies], [], [], 0)[0]
    release(gate)
    assert call.answer()["stdout"] == "one\ntwo\n"


def test_mcp_sends_output_as_progress_and_with_not_yet(serve):
    gate = serve()
    mcp = Mcp(gate, "--wait", "3")
    code = rf"printf 'one \303'; echo uno >&2; {PAUSE}; printf '\251'"
    mcp.send("tools/call", name="run_script", _meta={"progressToken": 7},
             arguments={"code": code, "language": "sh", "session": "s", "takes_input": True})
    report = mcp.report()
    said = "".join(message["params"]["message"] for message in mcp.heard)
    assert (said.count("one "), said.count("uno\n")) == (1, 1) and "\ufffd" not in said
    assert (report["status"], report["stderr"]) == ("running", "uno\n")
    release(gate)
    assert mcp.call("wait_for_result", id=report["id"])["stdout"] == "one é"
    assert not gate.show(report["id"]).get("takes_input")


def test_input_is_shown_as_a_grant_and_is_logged_before_it_is_read(serve):
    gate = serve(approve="unflagged")
    submit = start(gate, 'while read line; do echo "got $line"; done; echo end', "--stdin", **PIPE)
    id = waiting_id(submit)
    type_into(submit, "early\n")
    assert "input from its proposer" in gate.run("show", id).stdout
    assert logged_input(gate) == []
    gate.run("approve", id, check=True)
    assert next_line(submit.stdout) == "got early\n" and logged_input(gate) == ["early\n"]
    assert finish(submit, "late\033[2J\n") == (0, "got late\033[2J\nend\n", "")
    assert logged_input(gate) == ["early\n", "late\033[2J\n", "end"]
    gate.close()
    gate.open()
    shown = gate.run("show", id).stdout
    assert "early" in shown and "late^[[2J" in shown
    gate.run("log", "export", "export", check=True)
    page = (gate.user.home / "export/index.html").read_text()
    assert page.count("Stdin") >= 3 and "\033" not in page


@pytest.mark.parametrize("session", [["--session", "s"], []], ids=["session", "one-off"])
def test_large_binary_input_arrives_whole(me, serve, session):
    gate = serve()
    data = random.Random(2).randbytes(3_000_000)
    with open(me.write("data", data), "rb") as file:
        done = gate.run("submit", "--stdin", *session, "--lang", "sh", "-c", "sha256sum",
                        stdin=file)
    assert (done.stdout.split()[0], done.stderr) == (hashlib.sha256(data).hexdigest(), "")
    assert sum(record["data"]["size"] for record in gate.records("input")[:-1]) == len(data)


def test_input_waits_while_the_command_does_not_read(me, serve):
    gate = serve()
    with open(me.write("data", bytes(8 << 20)), "rb") as file:
        submit = start(gate, f"{PAUSE}; wc -c", "--stdin", stdin=file)
        wait_for(lambda: len(gate.records("input")) >= 17, "a megabyte of input")
        for _ in range(5):
            gate.submit("true", "--session", "s")
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) < 2 << 20
        release(gate)
        assert finish(submit) == (0, f"{8 << 20}\n", "")


def test_endless_input_ends_with_its_reader_or_at_the_limit(me, serve):
    gate = serve()
    with open("/dev/zero", "rb") as zeros:
        assert finish(start(gate, "head -c 5 | wc -c", "--stdin", stdin=zeros)) == (0, "5\n", "")
        status, out, err = finish(start(gate, "wc -c", "--stdin", stdin=zeros))
    assert status != 0 and out == "" and "passed the limit of 64M" in err


def test_input_that_cannot_be_read_cancels_the_command(me, serve):
    command = "signoff submit --stdin --session s --lang sh -c 'cat; echo end' < /"
    done = me.call(["sh", "-c", command], env={"SIGNOFF_DIR": str(serve().dir)})
    assert done.returncode != 0 and done.stdout == ""
    assert "cannot read standard input" in done.stderr


def test_under_a_runner_only_a_session_takes_input(me, serve):
    gate = serve("--runner", f"{me.binary} worker")
    words = ["submit", "--stdin", "--lang", "sh", "-c", "cat"]
    assert gate.run(*words, "--session", "s", input="hello").stdout == "hello"
    done = gate.run(*words, input="hello")
    assert done.returncode == 125 and "only a session's commands" in done.stderr


def test_a_resend_does_not_give_its_input_again(serve):
    gate = serve()
    first = start(gate, "cat", "--stdin", "--id", "a", **PIPE)
    type_into(first, "one\n")
    assert next_line(first.stdout) == "one\n"
    again = start(gate, "cat", "--stdin", "--id", "a", **PIPE)
    type_into(again, "one\n")
    assert next_line(again.stdout) == "one\n"
    type_into(first, "two\n")
    assert next_line(again.stdout) == "two\n"
    assert finish(first) == (0, "two\n", "") and logged_input(gate) == ["one\n", "two\n", "end"]


def test_input_needs_a_proposal_that_says_so(own_gate):
    gate = own_gate
    submit = start(gate, f"echo ready; cat; {PAUSE}", "--id", "a", **PIPE)
    assert next_line(submit.stdout) == "ready\n"
    call = HandMadeCall(gate.inbox.parent).listen()
    call.announce(kind="input", id="a", code="hello\n")
    assert "not proposed as taking input" in call.answer()["refusal"]
    release(gate)
    assert finish(submit, "ignored\n") == (0, "", "") and logged_input(gate) == []
    for words in ["-"], ["-c", "cat", "--no-wait"]:
        done = gate.run("submit", "--stdin", *words, input="cat")
        assert done.returncode != 0 and "--stdin" in done.stderr


def test_a_standing_approval_does_not_stretch_to_input(serve):
    gate = serve(approve="ask")
    for code, *terms in ["cat", "--always"], ["cat -n", "--prefix", "cat"]:
        id = gate.propose(code, "--session", "s", lang="bash")
        gate.run("approve", id, *terms, check=True)
        gate.reaches(id, "done")
    assert finish(start(gate, "cat\n"))[0] == 0
    assert gate.show(waiting_id(start(gate, "cat", "--stdin", **PIPE)))["status"] == "pending"


def test_ctrl_c_goes_to_the_command_and_a_second_withdraws_it(serve):
    gate = serve()
    submit = start(gate, "trap 'echo caught' INT; echo ready; while :; do sleep 0.05; done",
                   "--id", "a")
    assert next_line(submit.stdout) == "ready\n"
    submit.send_signal(signal.SIGINT)
    assert next_line(submit.stdout) == "caught\n" and logged_input(gate) == ["interrupt"]
    assert gate.show("a")["status"] == "running"
    submit.send_signal(signal.SIGINT)
    assert finish(submit)[0] == -signal.SIGINT
    assert gate.reaches("a", "done")["stop_reason"] == "cancelled"


def test_typing_after_ctrl_c_makes_the_next_one_a_first(serve):
    gate = serve()
    code = ("import sys, signal\nsignal.signal(2, lambda *_: print('caught', flush=True))\n"
            "for line in sys.stdin: print(line, end='', flush=True)")
    submit = gate.start("submit", "--session", "s", "--stdin", "--lang", "python", "-c", code,
                        **PIPE)
    for word in "one\n", "two\n":
        type_into(submit, word)
        assert next_line(submit.stdout) == word
        submit.send_signal(signal.SIGINT)
        assert next_line(submit.stdout) == "caught\n"
    assert finish(submit) == (0, "", "")


def test_a_bystanders_ctrl_c_ends_only_its_wait(serve):
    gate = serve()
    submit = start(gate, f"echo ready; {PAUSE}; echo end", "--id", "a")
    assert next_line(submit.stdout) == "ready\n"
    bystander = gate.start("wait", "a")
    assert next_line(bystander.stdout) == "ready\n"
    bystander.send_signal(signal.SIGINT)
    assert finish(bystander)[0] == -signal.SIGINT
    release(gate)
    assert finish(submit) == (0, "end\n", "")


def test_a_hooked_command_that_is_never_written_to_asks_nobody(serve, project):
    gate = serve(approve="unflagged")
    assert gate.run(*hooked(gate, project, "cat; echo end")).stdout == "end\n"
    assert gate.run(*hooked(gate, project, "cat; echo end"), input="").stdout == "end\n"
    assert gate.run(*hooked(gate, project, "cat; echo end", "claude"), input="x").stdout == "end\n"
    idle = gate.start(*hooked(gate, project, "echo ready; cat; echo end"), **PIPE)
    assert next_line(idle.stdout) == "ready\n"
    assert finish(idle) == (0, "end\n", "")


def test_policy_lets_no_unreviewed_input_in(serve, project):
    gate = serve(approve="unflagged")
    wait = gate.start(*hooked(gate, project, "echo ready; cat"), **PIPE)
    assert next_line(wait.stdout) == "ready\n"
    status, out, err = finish(wait, "canary\n")
    assert status != 0 and out == "" and "only a person can allow" in err
    assert logged_input(gate) == []


def test_codex_types_on_a_terminal(serve, project, raw_terminal):
    gate = serve(approve="unflagged")
    words = hooked(gate, project, 'echo ready; read a; echo "got $a"; cat; echo end')
    terminal = raw_terminal(gate, *words)
    wait_for(lambda: terminal.listen() and b"for a person" in terminal.written, "a question")
    gate.run("approve", words[1], check=True)
    terminal.reads("got hello", "hello\n")
    terminal.reads("end", "\x04")
    terminal.finish()
    assert terminal.process.returncode == 0


def test_codex_types_on_a_pipe_and_may_wait_again(serve, project):
    gate = serve()
    words = hooked(gate, project, "trap '' INT; cat")
    first = gate.start(*words, **PIPE)
    type_into(first, "one\n")
    assert next_line(first.stdout) == "one\n"
    first.kill()
    again = hooked(gate, project, f"signoff wait {words[1]}")
    assert hooked(gate, project, shlex.join(["signoff", *again])) == again
    assert finish(gate.start(*again, **PIPE), "two\n") == (0, "one\ntwo\n", "")


def test_only_codex_kills_a_wait_to_interrupt_its_command(serve, project):
    gate = serve()
    for agent, last in ("claude", "end"), ("codex", "caught"):
        code = f"trap 'echo caught; exit' INT; echo ready; {PAUSE}; echo end"
        words = hooked(gate, project, code, agent)
        wait = gate.start(*words)
        assert next_line(wait.stdout) == "ready\n"
        wait.kill()
        wait.wait(DEADLINE)
        if agent == "claude":
            release(gate)
        assert gate.run("wait", words[1]).stdout == f"ready\n{last}\n"


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_a_hooked_command_gets_ctrl_c(serve, project, agent):
    gate = serve()
    code = "trap 'echo bye; exit 9' INT; echo ready; while :; do sleep 0.05; done"
    wait = gate.start(*hooked(gate, project, code, agent))
    assert next_line(wait.stdout) == "ready\n"
    wait.send_signal(signal.SIGINT)
    assert finish(wait)[:2] == (9, "bye\n")


def test_a_queued_command_is_told_so(serve):
    gate = serve("--jobs", "1")
    first = start(gate, "echo ready; cat", "--stdin", **PIPE)
    assert next_line(first.stdout) == "ready\n"
    second = start(gate, "echo second", "--id", "b")
    assert "b is approved, and is queued" in next_line(second.stderr)
    report = Mcp(gate, "--wait", "1").call("wait_for_result", id="b")
    assert report["queued"] and "queued" in report["summary"]
    assert finish(first)[0] == 0 and finish(second) == (0, "second\n", "")


def test_scratch_is_named_once_a_session(serve):
    gate = serve("--scratch", "dist")
    first = finish(start(gate, "mkdir -p dist/deep; touch dist/a dist/deep/b"))[2]
    assert first.count("\n") == 1 and "scratch" in first and first.endswith(": dist.\n")
    assert finish(start(gate, "touch dist/c", "--id", "b")) == (0, "", "")
    assert gate.json("wait", "b")["scratch"] == ["dist"]
    assert Mcp(gate).call("wait_for_result", id="b")["scratch"] == ["dist"]


def test_gathered_changes_are_said_to_be_in_the_draft(serve, project):
    gate = serve("--changes", "later", "--memory", "3G")
    assert "in the session's draft (2 paths so far)" in finish(start(gate, "touch a b"))[2]
    assert finish(start(gate, "ls")) == (0, "a\nb\n", "") and not (project / "a").exists()
    mcp = Mcp(gate)
    assert mcp.run("touch c", session="s")["draft_changes"] == 3
    for text in gate.run("info").stdout, json.dumps(mcp.ask("tools/list")):
        assert "sandbox that stays up" in text and "gather in its draft" in text
        assert text.count("3G of memory") == 2
