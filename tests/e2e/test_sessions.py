"""Sessions carry a folder, variables and /tmp from run to run, as one shell would."""

import json

import pytest

STATE = 'echo "${PWD##*/}|$ONE|$TWO|$(cat /tmp/note 2>/dev/null)"'


def in_session(gate, code, name="s", **options):
    return gate.submit(code, "--session", name, **{"lang": "bash", **options})


@pytest.fixture
def project(me):
    me.folder("project/a b")
    return me.folder("project/other").parent


@pytest.fixture
def gate(me, project):
    return me.serve("--workspace", project, "--sessions", "--approve", "all")


@pytest.mark.parametrize("lang", ["bash", "sh"])
def test_state_carries_over_within_a_session_only(user, lang):
    project = user.folder("project/a b").parent
    gate = user.serve("--workspace", project, "--sessions", "--approve", "all")
    first = in_session(gate, "cd 'a b'; export ONE='x\ny'; TWO=2; echo n >/tmp/note; exit 3",
                       lang=lang)
    assert (first["exit_code"], first["changes"]) == (3, [])
    assert in_session(gate, STATE + "; ls -A /tmp | grep -v signoff", lang=lang)["stdout"] == (
        "a b|x\ny||n\nnote\n")
    assert in_session(gate, "import os; print(os.environ['ONE'], open('/tmp/note').read())",
                      lang="python")["stdout"] == "x\ny n\n\n"
    assert in_session(gate, STATE, "another")["stdout"] == "project|||\n"
    assert gate.submit(STATE)["stdout"] == "project|||\n"
    in_session(gate, "cd ..; unset ONE; rm /tmp/note", lang=lang)
    assert in_session(gate, STATE)["stdout"] == "project|||\n"


def test_sessions_are_off_unless_the_operator_turns_them_on(me):
    gate = me.serve("--approve", "all")
    in_session(gate, "export ONE=1; echo n >/tmp/note")
    done = gate.run("submit", "--session", "s", "--lang", "sh", "-c", STATE)
    assert done.stdout == "work|||\n" and "without --sessions" in done.stderr


def test_a_proposer_that_moves_starts_in_its_new_folder(gate, project):
    in_session(gate, "cd 'a b'; export ONE=1", cwd=project)
    for _ in range(2):
        assert in_session(gate, STATE, cwd=project / "other")["stdout"] == "other|1||\n"


@pytest.mark.parametrize("agent, folder", [("claude", "other"), ("codex", "project")])
def test_a_hook_starts_where_its_agent_believes_it_is(me, gate, project, agent, folder):
    def run(command):
        event = {"session_id": "s", "cwd": str(project), "tool_name": "Bash",
                 "tool_input": {"command": command}}
        answer = json.loads(gate.run("hook", agent, input=json.dumps(event)).stdout)
        return me.call(["sh", "-c", answer["hookSpecificOutput"]["updatedInput"]["command"]]).stdout

    run("cd other; export ONE=1")
    assert run(STATE) == f"{folder}|1||\n"


def test_a_script_that_cannot_start_in_its_folder_says_so(me, gate, project):
    assert "notes" not in gate.submit("pwd", cwd=project / "other")
    result = gate.submit("pwd", cwd=me.folder("project/.ssh"))
    assert (result["stdout"], result["notes"]) == (f"{project}\n", [
        f"{project}/.ssh is no folder in the sandbox, so the script started in {project}"])


def test_the_state_is_shown_and_pinned_by_the_digest(me, project):
    gate = me.serve("--workspace", project, "--sessions")

    def propose(code):
        return gate.propose(code, "--session", "s", lang="bash")

    early = propose(STATE)
    digests = [gate.show(early)["digest"]]
    for change in ("export ONE=1", "cd other", "echo n >/tmp/note", "true"):
        id = propose(change)
        gate.run("approve", id, check=True)
        gate.run("wait", id, check=True)
        late = propose(STATE)
        digests.append(gate.show(late)["digest"])
    assert len(set(digests)) == 3 and digests[-1] == digests[-3]
    shown = gate.run("show", late).stdout
    assert "ONE=1" in shown and f"{project}/other" in shown
    gate.run("approve", early, check=True)
    assert gate.run("wait", early).stdout == "project|||n\n"
    gate.run("approve", id := propose(STATE), check=True)
    assert gate.run("wait", id).stdout == "other|1||n\n"


def test_too_many_variables_are_left_behind_with_a_note(gate):
    result = in_session(gate, "export ONE=$(printf %070000d 0)")
    assert any("variables stay as they were" in note for note in result["notes"])
    assert in_session(gate, STATE)["stdout"] == "project|||\n"
