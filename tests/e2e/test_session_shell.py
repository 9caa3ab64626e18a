"""A session's shell scripts run as they would from a terminal, and pass on their state."""

import json
import shutil

import pytest
from drafts import command, output, serve
from harness import wait_for

STATE = 'echo "${PWD##*/}|$ONE"'
MOVE = "cd sub; export ONE=1"

# Each must print and end as it does when its shell executes it, and pass on what MOVE does.
SCRIPTS = [
    f'{MOVE}; echo "$0 $- $# $1"\n\nno-such-program\nexit 3',
    f"{MOVE}\nreturn 4\necho after",
    f"{MOVE}; set -e; false; echo never",
    f"set -eu; trap 'echo bye $?' EXIT; {MOVE}; false",
    f"trap 'echo bye $?; exit 7' 0 INT\n{MOVE}; (exit 2)",
    f"trap '{MOVE} # late' EXIT",
    f"trap 'echo never' EXIT; trap - EXIT; {MOVE}",
    f"{MOVE}; (trap 'echo inner' EXIT; cd /; export ONE=2)",
    f"{MOVE}\necho ${{missing?is gone}}",
    f"set -a; IFS=O; {MOVE}; env | grep -c '^_signoff\\|ENV='; umask 777",
    f"{MOVE}; exec 9>&1 >/dev/null; trap 'echo nine >&9' EXIT",
]
BASH_SCRIPTS = [
    f'{MOVE}; f() {{ echo "${{BASH_SOURCE[*]}} ${{FUNCNAME[*]}}"; }}; f; (return 2>&-); echo $?',
    f"trap 'echo at $LINENO' ERR\nfalse\ntrap - ERR\n{MOVE}; false",
    f"f() {{ trap 'echo left' RETURN; echo in; }}; f; echo out; {MOVE}",
    f"set -x; trap 'echo bye' EXIT; {MOVE}",
]


@pytest.fixture
def project(me):
    return me.folder("project/sub").parent


@pytest.fixture
def gate(me, project):
    return serve(me, project)


@pytest.mark.parametrize("lang", ["bash", "sh"])
def test_a_script_behaves_as_an_executed_one_and_passes_on_its_state(me, gate, lang):
    me.folder("direct/sub")
    for code in SCRIPTS + BASH_SCRIPTS * (lang == "bash"):
        place = me.write("direct/step.sh", code).parent
        direct = me.call([lang, "step.sh", "a b"], cwd=place)
        ran = gate.submit(code, "--session", "s", "--name", "step.sh", "--", "a b", lang=lang)
        assert (ran["stdout"], ran["stderr"], ran["exit_code"]) == (
            direct.stdout, direct.stderr, direct.returncode), code
        assert output(gate, f"{STATE}; ls -A /tmp; cd ..; unset ONE") == "sub|1\n", code


def test_bash_as_sh_passes_on_its_state_too(me, project):
    (me.folder("bin") / "sh").symlink_to(shutil.which("bash"))
    gate = serve(me, project, "--interpreter", f"sh={me.home}/bin/sh")
    ran = gate.submit(f"trap 'echo bye' EXIT; shopt -qo posix && {MOVE}", "--session", "s")
    assert ran["stdout"] == "bye\n"
    assert output(gate, STATE) == "sub|1\n"


def test_the_state_stays_when_a_script_leaves_none(gate):
    command(gate, MOVE)
    for code in ("cd /; export ONE=2; exec true", "cd /; kill -KILL $$", "if then"):
        command(gate, code)
        assert output(gate, STATE) == "sub|1\n", code
    result = command(gate, "cd /; export ONE=$(printf %070000d 0)")
    assert any("variables stay as they were" in note for note in result["notes"])
    assert output(gate, STATE) == "sub|1\n"


def test_a_scripts_own_start_up_file_is_still_read(gate):
    command(gate, "echo 'greet() { echo hello; }' >~/rc; export BASH_ENV=~/rc")
    for _ in range(2):
        assert output(gate, "greet") == "hello\n"


def test_a_grant_does_not_pass_on(me, project):
    gate = serve(me, project, "--allow-host", "localhost:9")
    granted = command(gate, 'export ONE=1; echo "$https_proxy"', "s", "--host", "localhost:9")
    assert granted["stdout"].startswith("http://127.0.0.1:")
    assert output(gate, 'echo "$ONE|$https_proxy"') == "1|\n"


def test_commands_that_run_at_once_each_pass_on_their_own(me, project):
    gate = serve(me, project, "--jobs", "2")
    output(gate, "mkfifo ~/go")
    slow = gate.propose("export SLOW=1; read line <~/go", "--session", "s", lang="bash")
    command(gate, "export FAST=1; echo >~/go")
    gate.run("wait", slow, check=True)
    assert wait_for(lambda: output(gate, 'echo "$SLOW$FAST"')) == "11\n"


def test_a_subagent_has_a_shell_of_its_own(me, gate, project):
    def run(code, **subagent):
        event = {"session_id": "s", "cwd": str(project), "tool_name": "Bash",
                 "tool_input": {"command": code}, **subagent}
        answer = json.loads(gate.run("hook", "claude", input=json.dumps(event)).stdout)
        return me.call(["sh", "-c", answer["hookSpecificOutput"]["updatedInput"]["command"]]).stdout

    run("export ONE=parent")
    assert run(f"{STATE}; {MOVE}; touch /tmp/shared", agent_id="a1") == "project|parent\n"
    assert run(STATE, agent_id="a1") == "sub|1\n"
    assert run(f"{STATE}; ls /tmp") == "project|parent\nshared\n"
    assert command(gate, STATE, "s", "--shell", "a1")["stdout"] == "sub|1\n"


def test_nothing_waits_on_an_editor_a_pager_or_a_prompt(gate):
    assert output(gate, """
        cd /tmp; git init -q -b main repo; cd repo
        git config user.name A; git config user.email a@example.com
        git config core.editor 'sleep 60;'; git config core.pager 'sleep 60;'
        echo 1 >f; git add f; git commit -qm one
        git checkout -qb side; echo 2 >f; git commit -qam two
        git checkout -q main; echo 3 >f; git commit -qam three
        git rebase -q side >/dev/null 2>&1 || { git add f; git rebase --continue >/dev/null 2>&1; }
        echo 4 >f; git commit -a 2>&1 | grep -c 'empty commit message'
        printf 'url=https://example.com\\n' | git credential fill 2>&1 | grep -c 'prompts disabled'
        python3 -c 'import pty; pty.spawn(["git", "log", "--format=%s", "--no-color"])'
    """).split() == ["1", "1", "three", "two", "one"]
