"""`signoff hook`, called as each agent calls it."""

import json
import shlex
import signal
import subprocess

import pytest
from harness import DEADLINE
from mcp_support import Mcp
from pipe_support import next_line, waiting_id

AGENTS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}


def event(cwd, command, tool="Bash", **more):
    return json.dumps({"session_id": "session-1", "cwd": str(cwd), "tool_name": tool,
                       "tool_input": {"command": command, **more}})


def new_input(gate, cwd, command, agent="claude", tool=None, **more):
    done = gate.run("hook", agent, input=event(cwd, command, tool or AGENTS[agent], **more),
                    check=True)
    output = json.loads(done.stdout)["hookSpecificOutput"]
    if agent == "gemini":
        return output["tool_input"]
    assert (output["hookEventName"], output["permissionDecision"]) == ("PreToolUse", "allow")
    assert set(output) == {"hookEventName", "permissionDecision", "updatedInput"}
    return output["updatedInput"]


def deferred(gate, cwd, command):
    """The id that the hook gives the command."""
    return shlex.split(new_input(gate, cwd, command)["command"])[2]


def assert_nothing_ran(done):
    assert (done.returncode, done.stdout) == (125, "") and "nothing ran" in done.stderr


def assert_blocked(done, words):
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.fixture
def project(me):
    return me.folder("my project/below").parent


@pytest.mark.parametrize("agent", AGENTS)
def test_the_command_runs_only_in_the_sandbox(user, agent):
    below = user.folder("my project/below")
    gate = user.serve("--workspace", below.parent, "--changes", "discard",
                      dir=user.home / "it's a gate")
    command = new_input(gate, below, "touch canary; pwd; [[ a ]] && echo bad >&2; exit 7", agent,
                        description="a look")["command"]
    waiting = user.spawn(["/bin/sh", "-c", command], env={"PATH": "/nowhere"}, cwd="/")
    assert f"run: signoff wait {shlex.split(command)[2]} --dir " in next_line(waiting.stderr)
    (record,) = gate.records("proposed")
    assert (record["agent"], record["reason"]) == (agent, "a look")
    assert gate.show(record["id"])["status"] == "pending" and "canary" not in command
    gate.run("approve", record["id"], check=True)
    out, err = waiting.communicate()
    assert (waiting.returncode, out) == (7, f"{below}\n") and "bad\n" in err
    assert not (below / "canary").exists()


def test_each_agents_own_fields_are_heeded(me, project):
    gate = me.serve("--workspace", project, "--approve", "all")

    def run(given):
        return me.call(["sh", "-c", given["command"]])

    assert run(new_input(gate, project, "pwd", "gemini", dir_path="below")).stdout.endswith("low\n")
    given = new_input(gate, project, "sleep 60", timeout=100, description="d")
    assert (given["timeout"], given["description"], run(given).returncode) == (600_000, "d", 124)
    given = new_input(gate, project, "echo on", timeout=7_000_000, run_in_background=True)
    assert (given["timeout"], run(given).stdout) == (7_000_000, "on\n")
    given = new_input(gate, project, "echo seen", tool="Monitor", timeout_ms=5)
    assert set(given) == {"command", "timeout_ms"} and run(given).stdout == "seen\n"


def test_only_our_own_wait_is_not_proposed_again(me, project):
    gate = me.serve("--workspace", project)
    ours = new_input(gate, project, "ls")["command"]
    id = waiting_id(me.spawn(["sh", "-c", ours]))
    for retry in ours, f"signoff wait {id}", f"signoff wait {id} --dir {gate.dir}":
        assert new_input(gate, project, retry)["command"] == ours
    assert len(gate.list()) == 1

    others = [f"{ours}; touch x", f"{ours}\ntouch x", f"{ours} --out .", f"{ours}x", f"A=1 {ours}",
              f"signoff wait {id};ls", "signoff wait $(ls)", "signoff wait --help", "signoff wait ",
              f"./signoff wait {id}", f"signoff wait {id} --dir /tmp", f"signoff approve {id}"]
    rewritten = {new_input(gate, project, other)["command"] for other in others}
    assert len(rewritten - {ours}) == len(others)
    assert_blocked(gate.run("hook", "claude", input=event(project, f"{ours}\0; ls")), "NUL")


def test_gemini_gets_every_field_back(me, project):
    gate = me.serve("--workspace", project)
    fields = dict(is_background=True, dir_path="below", description="d", novel={"a": [1]})
    given = new_input(gate, project, "ls", "gemini", **fields)
    assert " wait " in given.pop("command") and given == fields


@pytest.mark.parametrize("size", [0, 100_000])
def test_nothing_happens_until_the_wait_arrives(me, project, size):
    gate = me.serve("--workspace", project, "--approve", "all", "--changes", "keep")
    before = gate.records()
    id = deferred(gate, project, "echo once >> canary #" + "x" * size)
    assert gate.list() == [] and gate.records() == before and not list(gate.dir.glob("blobs/*"))
    assert gate.run("approve", id).returncode != 0
    waits = [gate.start("wait", id) for _ in range(3)]
    assert [wait.wait(DEADLINE) for wait in waits] == [0, 0, 0]
    assert (project / "canary").read_text() == "once\n"


def test_a_claim_outlives_its_wait(me, project):
    gate = me.serve("--workspace", project)
    wait = gate.start("wait", deferred(gate, project, "echo late"))
    id = waiting_id(wait)
    wait.kill()
    wait.wait(DEADLINE)
    gate.run("approve", id, check=True)
    assert gate.run("wait", id).stdout == "late\n"


def test_a_refused_command_is_not_started_by_a_wait_that_the_model_types(me, project):
    gate = me.serve("--workspace", project, "--approve", "all", "--changes", "keep")
    for spell in (lambda ours: ours), (lambda ours: f"signoff wait {shlex.split(ours)[2]}"):
        ours = new_input(gate, project, "touch canary")["command"]
        for _ in range(2):
            assert_blocked(gate.run("hook", "claude", input=event(project, spell(ours))),
                           "nothing ran")
        assert_nothing_ran(me.call(["sh", "-c", ours]))
    id = deferred(gate, project, "touch canary")
    assert_nothing_ran(gate.run("withdraw", id))
    assert_nothing_ran(gate.run("wait", id))
    assert gate.list() == [] and not (project / "canary").exists()


def test_a_restart_forgets_what_was_not_claimed(me, project):
    gate = me.serve("--workspace", project, "--approve", "all")
    id = deferred(gate, project, "echo ran")
    gate.close()
    gate.open()
    assert_nothing_ran(gate.run("wait", id))
    assert gate.list() == []


def test_unclaimed_commands_take_bounded_room(me, project):
    gate = me.serve("--workspace", project, "--approve", "all")
    ids = [deferred(gate, project, "echo ran #" + "x" * 4_000_000) for _ in range(9)]
    assert_nothing_ran(gate.run("wait", ids[0]))
    assert gate.run("wait", ids[1]).stdout == "ran\n"


def test_the_session_is_as_it_stands_at_the_claim(me, project):
    gate = me.serve("--workspace", project, "--approve", "all", "--sessions")
    first, second = (deferred(gate, project, code) for code in ("export A=1", 'echo "A=$A"'))
    gate.run("wait", first, check=True)
    assert gate.run("wait", second).stdout == "A=1\n"


@pytest.mark.parametrize("agent", AGENTS)
def test_no_gate_blocks(me, project, agent):
    done = me.run("hook", agent, input=event(project, "ls", AGENTS[agent]))
    assert_blocked(done, "no gate is running")
    assert "--workspace" in done.stderr


def test_a_gate_that_lacks_the_folder_blocks(me, project):
    bare, other = me.serve(), me.serve("--workspace", project)
    (project / "out").symlink_to(me.folder("my project 2"))
    assert_blocked(bare.run("hook", "claude", input=event(project, "ls")), "no workspace")
    for text in (event(me.home / "my project 2", "ls"), event(project / "out", "ls"),
                 event(project, "ls", "run_shell_command", dir_path="..")):
        assert_blocked(other.run("hook", "gemini", input=text), "whose workspace holds")
    assert bare.list() == other.list() == []


def test_bad_input_and_bad_usage_block(me, project):
    gate = me.serve("--workspace", project)
    for text, words in [("", "bad JSON"), ("[]", "object"), ("{}", "tool_name"),
                        ('{"tool_name": "Bash", "cwd": "/"}', "tool_input"),
                        (event(project, None), "command"), (event(project, ["ls"]), "command"),
                        (event(project, "ls", more=[{}] * 100_000), "100000 values"),
                        (event("relative", "ls"), "absolute"),
                        (event(project / "gone", "ls"), "No such"),
                        (event(project, "x" * (5 << 20)), "limit"),
                        (event(project, "ls", "PowerShell"), "PowerShell")]:
        assert_blocked(gate.run("hook", "claude", input=text), words)
    for words in ["cursor"], [], ["claude", "--what"]:
        assert_blocked(gate.run("hook", *words, input=event(project, "ls")), "signoff")
    assert gate.list() == []


def tool_event(tool, given):
    return json.dumps({"cwd": "/", "tool_name": tool, "tool_input": given})


def test_other_tools_are_left_to_the_agent(me):
    script = {"code": "make", "inputs": {"build.cmd": "make"}}
    for tool, given in [("Read", {"file_path": "command"}), ("apply_patch", {"command": "*** B"}),
                        ("Monitor", {"ws": {"url": "ws://example.com"}}), ("Novel", "text"),
                        ("mcp__ci__list", {"show_command": True, "command": ""}),
                        ("mcp__signoff__run_script", script), ("mcp_signoff_run_script", script)]:
        assert me.run("hook", "codex", input=tool_event(tool, given), check=True).stdout == "{}\n"


@pytest.mark.parametrize("agent", AGENTS)
def test_an_unknown_tool_with_a_command_is_blocked(me, agent):
    for tool, given in [("Shell", {"command": "ls"}), ("shell", {"command": ["ls"]}),
                        ("exec_command", {"cmd": "ls"}), ("run", {"CommandLine": "ls"}),
                        ("mcp__box__do", {"steps": [{"shell_command": "ls"}]}),
                        ("mcp__signoff__other__run_script", {"argv": ["ls"]})]:
        assert_blocked(me.run("hook", agent, input=tool_event(tool, given)), f"the tool {tool},")


def test_a_refused_command_is_not_started_through_mcp(me, project):
    gate = me.serve("--workspace", project, "--approve", "all")
    report = Mcp(gate).call("wait_for_result", id=deferred(gate, project, "echo ran"))
    assert report["isError"] and "nothing ran" in report["summary"] and gate.list() == []


def test_it_blocks_before_the_agents_deadline(me, project):
    gate = me.serve("--workspace", project)
    silent = gate.start("hook", "claude", "--deadline", "0.05", stdin=subprocess.PIPE)
    assert silent.wait() == 2 and "in time" in silent.stderr.read()
    gate.process.send_signal(signal.SIGSTOP)
    done = gate.run("hook", "claude", "--deadline", "0.3", input=event(project, "ls"))
    gate.process.send_signal(signal.SIGCONT)
    assert_blocked(done, "in time")
    id = gate.propose("echo later")
    assert [row["id"] for row in gate.list() if row["status"] == "pending"] == [id]


@pytest.mark.parametrize("agent", AGENTS)
def test_cd_lasts_only_where_the_agent_expects_it_to(me, project, agent):
    gate = me.serve("--workspace", project, "--approve", "all", "--sessions")
    for command in "cd below; export KEPT=yes", 'echo "$KEPT $PWD"':
        done = me.call(["sh", "-c", new_input(gate, project, command, agent)["command"]])
    assert done.stdout == f"yes {project / 'below' if agent == 'claude' else project}\n"
