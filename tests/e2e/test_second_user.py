"""A gate that other users propose to, or decide at."""

import grp
import json
import os
import stat
import subprocess

import pytest
from harness import DEADLINE, SECOND_UID, Gate, wait_for
from pipe_support import HandMadeCall, line, logged, result_of, settles, waiting_id

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can be several users")
PROPOSERS, OPERATORS = "users", "staff"


def member(make_user, uid, group):
    return make_user(uid, [grp.getgrnam(group).gr_gid])


@pytest.fixture
def owner(me):
    me.groups += [grp.getgrnam(name).gr_gid for name in (PROPOSERS, OPERATORS)]
    me.home.chmod(0o700)
    return me


@pytest.fixture
def door(owner, base):
    return owner.folder(base / "srv") / "gate"


@pytest.fixture
def gate(owner, door):
    return owner.serve("--gate", door, "--group", PROPOSERS, "--changes", "keep")


@pytest.fixture
def agent(make_user, door):
    user = member(make_user, SECOND_UID, PROPOSERS)
    user.env["SIGNOFF_DIR"] = str(door)
    return user


@pytest.mark.parametrize("by_root", [False, True])
def test_it_proposes_and_reads_its_result(owner, make_user, door, agent, by_root):
    operator = make_user(0) if by_root else owner
    gate = operator.serve("--gate", door, "--group", PROPOSERS, "--changes", "keep")
    agent.write("data", "mine")
    proposer = agent.start("submit", "--lang", "sh", "-c", "cp data copy; echo hi #" + "x" * 5000,
                           "--input", "data", "--out", "out", umask=0o077)
    id = waiting_id(proposer)
    gate.run("approve", id, check=True)
    assert proposer.communicate(timeout=DEADLINE) == ("hi\n", "")
    assert (agent.home / "out/copy").read_text() == "mine"
    assert agent.run("wait", id).stdout == "hi\n"
    assert gate.records("proposed")[0]["uid"] == SECOND_UID
    settles(gate)


def test_only_its_sender_can_claim_what_a_hook_deferred(owner, make_user, base, door, agent):
    project = owner.folder(base / "project")
    gate = owner.serve("--gate", door, "--group", PROPOSERS, "--workspace", project,
                       "--approve", "all")
    event = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": "echo ran"}}
    answer = json.loads(agent.run("hook", "codex", input=json.dumps(event), check=True).stdout)
    id = answer["hookSpecificOutput"]["updatedInput"]["command"].split()[2]
    for other in owner, member(make_user, SECOND_UID + 1, PROPOSERS):
        for command in "wait", "withdraw":
            assert "no proposal" in other.run(command, id, "--dir", door).stderr
    assert gate.list() == []
    assert agent.run("wait", id).stdout == "ran\n"
    assert gate.records("proposed")[0]["uid"] == SECOND_UID


def test_only_its_sender_can_give_a_command_input(owner, make_user, door, agent):
    gate = owner.serve("--gate", door, "--group", PROPOSERS, "--approve", "all")
    submit = agent.start("submit", "--stdin", "--id", "a", "--lang", "sh", "-c", "cat",
                         stdin=subprocess.PIPE)
    wait_for(lambda: gate.records("approved"), "its approval")
    stranger = member(make_user, SECOND_UID + 1, PROPOSERS)
    for other, refusal in (owner, "only the user who proposed"), (stranger, "no proposal"):
        assert refusal in other.run("wait", "a", "--stdin", "--dir", door, input="theirs").stderr
    for kind in "input", "interrupt":
        call = HandMadeCall(door).listen()
        call.announce(kind=kind, id="a", code="root's")
        assert "no proposal" in call.answer()["refusal"]
    assert submit.communicate("mine" * 2000, DEADLINE) == ("mine" * 2000, "")


def test_it_cannot_decide_or_read_the_log(gate, door, agent):
    gate.user.home.chmod(0o755)
    id = agent.run("submit", "--no-wait", "-c", "print('canary')", check=True).stdout.strip()
    for words in (["approve", id], ["reject", id], ["list"], ["show", id], ["log"]):
        for folder in (door, gate.dir):
            done = agent.run(*words, "--dir", folder)
            assert done.returncode != 0 and "canary" not in done.stdout
    assert agent.call(["cat", gate.dir / "audit.jsonl"]).returncode != 0
    assert gate.show(id)["status"] == "pending"


def test_it_cannot_reach_another_users_proposal(gate, door, agent, make_user):
    other = member(make_user, SECOND_UID + 1, PROPOSERS)
    words = ["submit", "--dir", door, "--no-wait", "--id", "theirs", "-c", "print('canary')"]
    other.run(*words, check=True)
    assert agent.run("withdraw", "theirs").returncode == 125
    gate.run("approve", "theirs", check=True)
    assert other.run("wait", "--dir", door, "theirs").stdout == "canary\n"
    for attempt in (["wait", "--json", "theirs"], [*words, "--json"]):
        done = agent.run(*attempt, cwd=other.home)
        assert done.returncode == 125 and "canary" not in done.stdout + done.stderr


def test_the_log_says_who_withdrew(gate, owner, agent):
    id = agent.run("submit", "--no-wait", "-c", "print(1)", check=True).stdout.strip()
    gate.run("withdraw", id, check=True)
    assert [record["uid"] for record in gate.records() if record.get("id") == id] == [
        agent.uid, owner.uid]


def test_its_folder_is_no_way_to_probe_the_operators(owner, door):
    project = owner.folder("project")
    owner.folder("project/sub")
    owner.folder("private")
    gate = owner.serve("--gate", door, "--group", PROPOSERS, "--workspace", project)
    folders = [f"{project}/sub", f"{project}/../private/../project/sub",
               f"{owner.home}/private/../project/sub"]
    gate.pipe("".join(line("pwd", cwd=cwd, id=f"at-{at}") for at, cwd in enumerate(folders)))
    logged(gate, "at-2")
    assert [record["start"] for record in gate.records("proposed")] == [
        f"{project}/sub", str(project), str(project)]


def test_it_cannot_listen_in_or_replace_the_gates_files(gate, door, agent):
    for command in ("ls .", ": < inbox", ": < alive", "rm -f inbox", "mv alive x", ": > info.json"):
        done = agent.call(["sh", "-c", command], cwd=door)
        assert "denied" in done.stderr or "not permitted" in done.stderr, command


def test_a_gate_that_it_plants_in_the_folder_is_not_used(gate, door, agent, make_user):
    agent.call(["sh", "-ec", "mkdir gate; mkfifo -m 666 gate/alive gate/inbox"], cwd=door)
    assert (door / "gate/inbox").is_fifo()
    other = member(make_user, SECOND_UID + 1, PROPOSERS)
    other.run("submit", "--dir", door, "--no-wait", "-c", "print(1)", check=True)
    assert len(gate.list()) == 1


def test_a_stranger_cannot_propose(gate, door, make_user):
    done = make_user(SECOND_UID).run("submit", "--dir", door, "-c", ":")
    assert done.returncode == 125 and "Permission denied" in done.stderr


def test_a_plain_line_names_no_sender(gate, door, agent):
    agent.call(["sh", "-c", 'echo "$1" > inbox', "sh", line("echo hi", id="plain")], cwd=door)
    logged(gate, "plain")
    assert gate.records("proposed")[0].get("uid") in (None, -1)
    gate.run("approve", "plain", check=True)
    assert result_of(gate, "plain")["stdout"] == "hi\n"


def plant_symlink(target, path):
    path.symlink_to(target)
    os.lchown(path, SECOND_UID, -1)


def plant_pipe(_, path):
    os.mkfifo(path)
    os.chown(path, SECOND_UID, -1)


@pytest.mark.parametrize("plant", [plant_symlink, os.link, os.rename, plant_pipe])
@pytest.mark.parametrize("part", ["body", "inputs"])
def test_a_planted_file_is_not_read(gate, door, plant, part):
    secret = gate.user.write("secret", '{"version": 1, "detached": true}\necho canary\n')
    call = HandMadeCall(door).listen()
    os.chown(call.reply, SECOND_UID, -1)
    plant(secret, getattr(call, part))
    call.announce(**({"code": ":", "has_inputs": True} if part == "inputs" else {}))
    assert "the announced file" in json.dumps(call.answer())
    assert gate.records("proposed") == [] and "canary" not in json.dumps(gate.records())
    settles(gate)


@pytest.mark.parametrize("plant", [plant_symlink, os.link, os.rename])
def test_a_planted_reply_is_not_written_to(gate, door, plant):
    canary = gate.user.home / "canary"
    os.mkfifo(canary, 0o600)
    gate.user.own(canary)
    with open(os.open(canary, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as listener:
        if plant is not os.rename:
            canary.chmod(stat.S_ISVTX | 0o600)
        call = HandMadeCall(door)
        plant(canary, call.reply)
        call.announce(code=":", detached=True)
        logged(gate, "the announced file")
        assert not listener.read()
    assert gate.records("proposed") == []


def test_the_folder_must_be_the_gates_own(gate, door, owner):
    owner.write("documents/letter", "")
    owner.folder("open").chmod(0o777)
    for folder, cause in [(door, "another gate"), ("documents", "holds other files"),
                          ("open", "every user")]:
        before = (owner.home / folder).stat().st_mode
        done = owner.run("serve", "--dir", "second", "--gate", folder, "--group", PROPOSERS)
        assert done.returncode != 0 and cause in done.stderr
        assert (owner.home / folder).stat().st_mode == before


def test_a_restart_without_the_group_shuts_it_out(gate, door, owner, agent):
    gate.close()
    Gate(owner, "--gate", door, dir=gate.dir).open()
    assert agent.run("submit", "--no-wait", "-c", "print(1)").returncode == 125


def test_a_colleague_decides_under_their_own_name(owner, base, make_user):
    state = owner.folder(base / "srv") / "state"
    gate = owner.serve("--operator-group", OPERATORS, dir=state)
    id = gate.propose("echo hi")
    outsider = member(make_user, SECOND_UID + 1, PROPOSERS)
    assert outsider.run("approve", "--dir", state, id).returncode != 0
    member(make_user, SECOND_UID, OPERATORS).run("approve", "--dir", state, id, check=True)
    assert gate.json("wait", id)["decided_by"] == f"operator:{SECOND_UID}"
