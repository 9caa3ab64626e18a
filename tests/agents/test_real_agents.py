"""Claude Code, Codex and Gemini CLI, each set up by `signoff setup --write` alone."""

import json
import socket

import pytest
from harness import wait_for
from real_agents import Claude, Codex, Gemini

AGENT_DEADLINE = 300


@pytest.fixture(params=[Claude(), Codex(), Gemini()], ids=lambda agent: agent.name)
def agent(request):
    return request.param


@pytest.fixture
def project(me, agent):
    me.write("my project/sub/note.txt", "in the folder below\n")
    me.run("setup", agent.name, "--write", cwd=me.home / "my project", check=True)
    return me.home / "my project"


def open_gate(me, project, *options, env=None):
    """Where a bare `signoff --workspace .` would be."""
    gate = me.start("serve", "--workspace", ".", *options, cwd=project, env=env)
    assert "ready" in gate.stdout.readline()


def finish(process):
    out, err = process.communicate(timeout=AGENT_DEADLINE)
    assert "Done." in out, out + err


def test_lists_our_tools_and_runs_commands_only_in_our_sandbox(me, agent, project):
    open_gate(me, project, "--approve", "all", "--changes", "discard")
    calls = [agent.shell("echo on-$(uname -n); echo warned >&2; touch canary; exit 37"),
             agent.shell("cat note.txt", project / "sub"),
             (agent.tool_prefix + "run_script", {"code": "print(6 * 7111)", "language": "python"})]
    with agent.model(calls) as model:
        finish(agent.start(me, project, model.url))
    assert all(tool in model.offered for tool in ("run_script", "wait_for_result", "withdraw"))
    first, second, third = model.told
    assert "on-sandbox" in first and socket.gethostname() != "sandbox"
    assert "warned" in first and " 37" in first and "discarded" in first
    assert not (project / "canary").exists()
    assert "in the folder below" in second
    assert "42666" in third


def test_hears_why_a_person_rejected_a_command(me, agent, project):
    open_gate(me, project)
    with agent.model([agent.shell("touch canary")]) as model:
        process = agent.start(me, project, model.url)
        listed = wait_for(lambda: me.run("list", "--json", cwd=project).stdout, "a proposal",
                          AGENT_DEADLINE)
        id = listed.split('"id":"')[1].split('"')[0]
        me.run("reject", id, "-m", "use the other folder", cwd=project, check=True)
        finish(process)
    assert "use the other folder" in model.told[0]
    assert not (project / "canary").exists()


def test_a_command_that_another_hook_refuses_never_runs(me, agent, project):
    open_gate(me, project, "--approve", "all", "--changes", "keep")
    settings = json.loads((project / agent.hook_file).read_text())
    (groups,) = settings["hooks"].values()
    refuse = "if grep -q 'touch canary'; then echo not-today >&2; exit 2; fi"
    groups.append({"matcher": ".*", "hooks": [{"type": "command", "command": refuse}]})
    (project / agent.hook_file).write_text(json.dumps(settings))
    with agent.model([agent.shell("touch canary"), agent.shell("touch allowed")]) as model:
        finish(agent.start(me, project, model.url))
    assert "not-today" in model.told[0]
    assert (project / "allowed").exists() and not (project / "canary").exists()
    assert len(me.run("list", "--json", cwd=project).stdout.splitlines()) == 1


def test_its_own_edit_tool_passes_the_hook(me, agent, project):
    with agent.model([agent.write(project / "new.txt")]) as model:
        finish(agent.start(me, project, model.url, *agent.may_edit))
    assert (project / "new.txt").exists(), model.told


def test_gemini_starts_a_background_command_in_the_background(me):
    agent, project = Gemini(), me.folder("project")
    me.run("setup", agent.name, "--write", cwd=project, check=True)
    open_gate(me, project)
    with agent.model([("run_shell_command", {"command": "ls", "is_background": True})]) as model:
        finish(agent.start(me, project, model.url))
    assert "background" in model.told[0].lower()


def test_codex_calls_its_tools_from_javascript_too(me):
    agent, project = Codex(), me.folder("project")
    me.run("setup", agent.name, "--write", cwd=project, check=True)
    open_gate(me, project, "--approve", "all")
    code = ("text(await tools.exec_command({cmd: 'echo on-$(uname -n)'}));"
            f"await tools.apply_patch({json.dumps(agent.write(project / 'new.txt')[1])});")
    with agent.model([("exec", code)]) as model:
        finish(agent.start(me, project, model.url, "--enable", "code_mode", *agent.may_edit))
    assert "on-sandbox" in model.told[0] and (project / "new.txt").exists(), model.told


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
def test_codex_reads_output_and_sends_input_and_ctrl_c(me, sandbox):
    """In its own sandbox Ctrl-C kills the wait too, so a later command tells what was caught."""
    agent, project = Codex(), me.folder("project")
    me.run("setup", agent.name, "--write", cwd=project, check=True)
    open_gate(me, project, "--approve", "all", "--sessions")
    code = r"""
        async function converse(cmd, tty, steps) {
            let reply = await tools.exec_command({cmd, tty, yield_time_ms: 250});
            let seen = reply.output;
            const session_id = reply.session_id;
            for (let [chars, awaited] of steps) {
                for (; !seen.includes(awaited) && reply.session_id; chars = '') {
                    reply = await tools.write_stdin({session_id, chars, yield_time_ms: 250});
                    seen += reply.output;
                }
            }
            text(seen);
        }
        const end = 'trap "echo caught-$a | tee /tmp/$a; exit" INT; echo armed; sleep 600';
        await converse('echo on-$(uname -n); read a; ' + end, true,
                       [['', 'on-'], ['typed\n', 'armed'], ['\x03', 'caught']]);
        await converse('cat; a=piped; ' + end, false, [['', 'armed'], ['\x03', 'caught']]);
        await converse('until [ -s /tmp/typed -a -s /tmp/piped ]; do sleep 0.1; done; ' +
                       'cat /tmp/typed /tmp/piped', false, [['', 'piped']]);
        """
    with agent.model([("exec", '// @exec: {"yield_time_ms": 120000}\n' + code)]) as model:
        finish(agent.start(me, project, model.url, "--enable", "code_mode", *agent.may_edit,
                           "--sandbox", sandbox))
    for word in "on-sandbox", "caught-typed", "caught-piped":
        assert word in model.told[0], model.told
    (log,) = me.home.rglob("audit.jsonl")
    sent = [record for record in map(json.loads, log.open()) if record["event"] == "input"]
    assert [record["kind"] for record in sent] == ["data", "interrupt", "interrupt"]
    assert sent[0]["data"]["text"] == "typed\n"


def test_is_blocked_without_a_gate(me, agent, project):
    with agent.model([agent.shell("touch canary")]) as model:
        finish(agent.start(me, project, model.url))
    assert "no gate is running" in model.told[0]
    assert not (project / "canary").exists()


def test_is_blocked_when_the_program_is_gone(me, agent, project):
    for path in project.rglob("*.json"):
        path.write_text(path.read_text().replace(f"{me.binary} hook", f"{me.home}/gone hook"))
    with agent.model([agent.shell("touch canary")]) as model:
        finish(agent.start(me, project, model.url))
    assert "signoff did not let this command through" in model.told[0]
    assert not (project / "canary").exists()
