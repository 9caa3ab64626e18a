"""`signoff setup`. tests/agents checks that the real agents accept what it writes."""

import json
import re
import shutil

import pytest

HOOK_FILES = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json",
              "gemini": ".gemini/settings.json"}


@pytest.fixture
def project(me):
    return me.folder("project")


def files(project):
    return {str(path.relative_to(project)): path.read_bytes().decode()
            for path in project.rglob("*") if path.is_file()}


def hook_commands(project, agent):
    (groups,) = json.loads((project / HOOK_FILES[agent]).read_text())["hooks"].values()
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize("agent", HOOK_FILES)
def test_it_prints_what_it_would_write_and_writes_it_once(user, agent):
    project = user.folder("project")
    printed = user.run("setup", agent, cwd=project, check=True).stdout
    assert files(project) == {}
    user.run("setup", agent, "--write", cwd=project, check=True)
    written = files(project)
    assert HOOK_FILES[agent] in written
    assert all(path in printed and text in printed for path, text in written.items())
    assert "wrote" not in user.run("setup", agent, "--write", cwd=project, check=True).stdout
    assert files(project) == written


@pytest.mark.parametrize("agent", HOOK_FILES)
def test_a_moved_program_blocks_until_setup_runs_again(me, project, agent):
    old = shutil.copy(me.binary, me.folder("it's here") / "signoff")
    me.call([old, "setup", agent, "--write"], cwd=project, check=True)
    (command,) = hook_commands(project, agent)
    assert me.call(["sh", "-c", command], input='{"tool_name": "Read"}').returncode == 0
    old.unlink()
    done = me.call(["sh", "-c", command])
    assert done.returncode == 2 and "signoff" in done.stderr
    me.run("setup", agent, "--write", "--dir", "gate", cwd=project, check=True)
    (command,) = hook_commands(project, agent)
    assert command.startswith(f"{me.binary} hook {agent} --dir {project}/gate ")


@pytest.mark.parametrize("agent", HOOK_FILES)
def test_the_hook_is_asked_about_every_tool(me, project, agent):
    me.run("setup", agent, "--write", cwd=project, check=True)
    path = project / HOOK_FILES[agent]
    path.write_text(path.read_text().replace('".*"', '"Bash"'))
    me.run("setup", agent, "--write", cwd=project, check=True)
    ((group,),) = json.loads(path.read_text())["hooks"].values()
    assert group["matcher"] == ".*"


def test_the_rest_of_a_file_stays(me, project):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
    before = {"model": "é", "permissions": {"allow": ["Read"]}, "hooks": {"PreToolUse": [theirs]}}
    path = me.write("project/settings.json", json.dumps(before, indent=4), mode=0o600)
    (me.folder("project/.claude") / "settings.local.json").symlink_to("../settings.json")
    me.run("setup", "claude", "--write", cwd=project, check=True)
    after = json.loads(path.read_text())
    assert after["model"] == "é" and after["permissions"]["allow"] == ["Read", "mcp__signoff"]
    assert after["hooks"]["PreToolUse"][0] == theirs and len(after["hooks"]["PreToolUse"]) == 2
    assert path.read_text() == json.dumps(after, indent=4) and path.stat().st_mode & 0o777 == 0o600


def test_the_wait_may_write_to_the_proposers_folder_alone(me, project):
    me.run("setup", "claude", "--write", cwd=project, check=True)
    gate = me.start("serve", "--workspace", project)
    assert "ready" in gate.stdout.readline()
    state = json.loads(me.run("info", "--json", cwd=project, check=True).stdout)["dir"]
    settings = json.loads((project / HOOK_FILES["claude"]).read_text())
    assert settings["sandbox"] == {"filesystem": {"allowWrite": [f"{state}/gate"]}}


@pytest.mark.parametrize("agent", HOOK_FILES)
def test_without_the_hook(me, project, agent):
    lines = me.run("setup", agent, "--no-hook", "--no-project", "--json", cwd=project,
                   check=True).stdout
    content = "".join(json.loads(line)["content"] for line in lines.splitlines())
    assert '"mcp"' in content and "hook" not in content.replace(me.binary, "")


@pytest.mark.parametrize("text, words", [
    ('{"a": 1,', "line 1"), ("[]", "object"), ('{"hooks": []}', '"hooks" should be an object')])
def test_a_file_it_cannot_read_stops_all_writing(me, project, text, words):
    me.write("project/.claude/settings.local.json", text)
    done = me.run("setup", "claude", "--write", cwd=project)
    assert done.returncode == 125 and words in done.stderr and "settings.local.json" in done.stderr
    assert files(project) == {".claude/settings.local.json": text}


def test_a_projects_link_leads_it_nowhere_else(me, project):
    (project / ".codex").symlink_to(me.folder("elsewhere"))
    done = me.run("setup", "codex", "--write", cwd=project)
    assert done.returncode == 125 and "out of the project" in done.stderr
    assert files(me.home / "elsewhere") == {}


def test_a_gate_starts_with_the_projects_settings(user):
    project = user.write("project/package.json", "{}").parent
    user.call(["git", "init", "-q"], cwd=project, check=True)
    config = user.home / ".config/signoff/config.json"
    printed = user.run("setup", cwd=project, check=True).stdout
    assert "node_modules" in printed and "unflagged" in printed and not config.exists()
    user.run("setup", "--write", cwd=project, check=True)
    assert (config.stat().st_mode & 0o777, config.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    for choice in "approve", "changes", "scratch-ignored":
        assert f'"{choice}"' in printed and choice not in config.read_text()
    settings = user.serve("--workspace", project).records("started")[0]["settings"]
    assert settings["git"] and settings["sessions"] and "node_modules" in settings["scratch"]


def test_the_settings_that_it_leaves_to_you_work_as_printed(me, project):
    lines = re.findall(r'^  ("\S+": \S+)  ', me.run("setup", cwd=project, check=True).stdout, re.M)
    me.write(".config/signoff/config.json", "{%s}" % ",".join(lines))
    settings = me.serve("--workspace", project).records("started")[0]["settings"]
    assert [settings[key] for key in ("approve", "changes", "scratch_ignored")] == [
        "unflagged", "later", True]


def test_the_users_own_choices_stay(me, project):
    me.write("project/package.json", "{}")
    me.folder("project/.git")
    config = me.write(".config/signoff/config.json", json.dumps(
        {"sessions": False, "workspaces": {"~/project": {"git": False, "scratch": ["mine"]}}}))
    me.run("setup", "--write", cwd=project, check=True)
    ((key, section),) = json.loads(config.read_text())["workspaces"].items()
    assert (key, section["git"], "sessions" in section) == ("~/project", False, False)
    assert section["scratch"][0] == "mine" and "node_modules" in section["scratch"]


def test_the_home_folder_is_no_project(me):
    assert "project's folder" in me.run("setup", "--write").stderr
    assert not (me.home / ".config").exists()
