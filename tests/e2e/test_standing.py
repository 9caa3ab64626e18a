"""Standing approvals, and approvals of text that has changed: each covers only what was meant."""

import grp
import os
import pwd

import pytest
from harness import SECOND_UID, Gate
from logs import sha256, tail_of, write_chain
from terminal import console_opener  # noqa: F401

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


def test_the_console_says_whose_each_is_and_when_it_is_not_in_force(me, open_console):
    name = {user.pw_uid: user.pw_name for user in pwd.getpwall()}.get(me.uid, me.uid)
    gate = me.serve()
    gate.run("approve", gate.propose("echo same"), "--always", check=True)
    gate.close()
    gate.options = ["--env", "TOKEN=new"]
    gate.open()
    gate.run("approve", gate.propose("sort a"), "--prefix", "sort", check=True)
    console = open_console(gate)
    console.sees("1 standing approval")
    console.press("P")
    first, _, second = console.sees(f"sort … for {name}").rpartition("sort … for")
    assert f"exactly echo same for {name}" in first
    assert "Not in force, as this gate has --env TOKEN" in first and "Not in force" not in second


def records_of_0_1_0(uid):
    """As that version logs `approve --always`, then `approve --prefix printf --save`."""
    operator = {"by": f"operator:{uid}", "uid": uid, "login_uid": None}
    limits = {"timeout": 300, "memory": 2 << 30, "processes": 256, "disk": 1 << 30,
              "output": 1 << 20, "cpus": 2}
    rules = "4870a60c3c8268aa61981eeb50ac63377f60d38919635c717aa5ce3de6706afd"
    same = "bf676fe725e619e96475cc9ce9f005bd0ee9028e426fe89bb1b14af7547afa59"
    one = "d6f49c21e5a70cb2672822463b36263587821f79328dca58df0dd400c915e63e"
    yield {"event": "started", **operator, "version": "0.1.0", "rules": rules,
           "settings": {"approve": "ask", "changes": "review", **limits, "jobs": 2,
                        "env": ["TOKEN"], "scratch_size": 4 << 30}}
    for id, code, digest, scope in (("49ccb82a", "echo same", same, {"digest": same}),
                                    ("e7d13e2a", "printf one", one, {"prefix": "printf"})):
        yield {"event": "proposed", "id": id, "status": "pending", "name": "script.sh", "uid": uid,
               "route": "client", "language": "sh", "interpreter": "/usr/bin/sh", "limits": limits,
               "script": {"sha256": sha256(code.encode()), "size": len(code), "text": code},
               "flags": [], "rules": rules, "digest": digest}
        yield {"event": "approved", "id": id, "status": "running", **operator, "digest": digest,
               "limits": limits, "settings": 1767225600000}
        yield {"event": "standing", "id": f"standing/{id[::-1]}", "status": "active", **scope,
               "name": code, "saved": True, **operator}
        yield {"event": "finished", "id": id, "status": "done", "exit_code": 0,
               "stop_reason": "exit", "dropped_bytes": 0, "wall_ms": 2, "cpu_ms": 1,
               "peak_memory": 2236416, "observed": []}
    yield {"event": "stopped"}


@pytest.mark.parametrize("starts", [[False, False, True], [True, False]],
                         ids=["same_sandbox_first", "wider_first"])
def test_what_0_1_0_saved_applies_to_the_sandbox_that_it_was_given_for(me, starts):
    gate = Gate(me)
    me.folder(gate.dir).chmod(0o700)
    log = me.write(gate.dir / "audit.jsonl", "", 0o600)
    write_chain(log, [tail_of({"time": "2026-01-01T00:00:00.000Z", **record})
                      for record in records_of_0_1_0(me.uid)], version=1)
    released = log.read_bytes()
    for is_wider in starts:
        gate.options = ["--env", "TOKEN=for-tests", *["--expose", me.folder("data")] * is_wider]
        gate.open()
        assert gate.run("standing").stdout.count("not in force") == 2 * is_wider
        for code, standing in ("echo same", "a28bcc94"), ("printf two", "a2e31d7e"):
            if is_wider:
                assert waits(gate, code)
            else:
                result = gate.json("submit", "--lang", "sh", "-c", code)
                assert result["decided_by"] == f"policy:standing/{standing}"
        gate.close()
    assert [record["proposer_uid"] for record in gate.records("scoped")] == [me.uid] * 2
    assert log.read_bytes().startswith(released)
    gate.run("log", "verify", check=True)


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
