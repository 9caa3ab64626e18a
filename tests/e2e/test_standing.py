"""Standing approvals, and approvals of text that has changed: each covers only what was meant."""

import grp
import os

import pytest
from harness import SECOND_UID

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can be several users")
HOW = pytest.mark.parametrize("how", [["--always"], ["--prefix", "echo", "--save"]])


def waits(gate, code):
    return gate.show(gate.propose(code))["status"] == "pending"


@pytest.fixture
def pair(me, make_user):
    """Two users who share a group."""
    me.groups.append(grp.getgrnam("users").gr_gid)
    return me, make_user(SECOND_UID, me.groups)


def test_exactly_this_stands_through_a_restart_until_revoked(me):
    gate = me.serve()
    first = gate.propose("echo same")
    gate.run("approve", first, "--always", check=True)
    gate.run("wait", first, check=True)
    gate.close()
    gate.open()
    standing = gate.json("standing")["id"]
    assert gate.submit("echo same")["decided_by"] == f"policy:{standing}"
    assert gate.show(gate.propose("echo same", "--", "argument"))["status"] == "pending"
    gate.run("revoke", standing, check=True)
    assert gate.show(gate.propose("echo same"))["status"] == "pending"


@pytest.mark.parametrize("saved", [False, True])
def test_a_prefix_lasts_until_the_gate_stops_unless_saved(me, saved):
    gate = me.serve()
    first = gate.propose("echo one")
    assert "not a prefix on offer" in gate.run("approve", first, "--prefix", "rm").stderr
    gate.run("approve", first, "--prefix", "echo", f"--save={saved}", check=True)
    assert gate.submit("echo two")["stdout"] == "two\n"
    gate.kill()
    gate.open()
    assert (gate.show(gate.propose("echo three"))["status"] != "pending") == saved


@HOW
def test_a_saved_approval_does_not_reach_into_a_wider_sandbox(me, how):
    gate = me.serve("--env", "TOKEN=for-tests")
    gate.run("approve", gate.propose("echo same"), *how, check=True)
    exposed = me.folder("data")
    same = gate.options
    for options, cause in (([*same, "--expose", exposed], f"--expose {exposed}"),
                           (["--env", "TOKEN=the-real-one"], "--env TOKEN"),
                           ([*same, "--hide", "more"], None), ([], None)):
        gate.close()
        gate.options = options
        gate.open()
        assert gate.json("standing").get("suspended") == cause
        assert waits(gate, "echo same") == bool(cause)
    assert b"for-tests" not in (gate.dir / "audit.jsonl").read_bytes()


@needs_root
@HOW
def test_it_covers_only_the_user_who_proposed(pair, base, how):
    owner, agent = pair
    door = owner.folder(base / "srv") / "gate"
    gate = owner.serve("--gate", door, "--group", "users")

    def from_agent():
        return agent.run("submit", "--dir", door, "--no-wait", "--lang", "sh", "-c", "echo same",
                         check=True).stdout.strip()

    gate.run("approve", from_agent(), *how, check=True)
    assert gate.json("wait", from_agent())["stdout"] == "same\n"
    mine = gate.run("submit", "--no-wait", "--lang", "sh", "-c", "echo same").stdout.strip()
    assert gate.show(mine)["status"] == "pending"


def test_no_prefix_stands_for_a_program_that_runs_others(me):
    gate = me.serve()
    id = gate.propose("find . -name x")
    assert "prefixes" not in gate.show(id)
    assert "not a prefix on offer" in gate.run("approve", id, "--prefix", "find").stderr
    gate.run("approve", gate.propose("sort a"), "--prefix", "sort", check=True)
    assert not waits(gate, "sort -u b") and waits(gate, "sort --compress-prog=sh b")


@needs_root
def test_what_a_colleague_edited_is_approved_only_by_its_digest(pair, base):
    owner, colleague = pair
    gate = owner.serve("--operator-group", "users", dir=owner.folder(base / "srv") / "state")
    id = gate.propose("echo as shown")
    gate.show(id)
    colleague.run("edit", "--dir", gate.dir, id, "-", input="echo swapped\n", check=True)
    for _ in "before a restart", "after it":
        refused = gate.run("approve", id)
        assert refused.returncode and f"edited by operator:{SECOND_UID}" in refused.stderr
        gate.close()
        gate.open()
    gate.run("approve", id, "--digest", gate.show(id)["digest"], check=True)
    assert gate.json("wait", id)["stdout"] == "swapped\n"
