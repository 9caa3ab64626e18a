"""All that 0.1.0 stored opens whole and still works. old_state.py says what that is."""

import json
import os
import time
from pathlib import Path

import pytest
from old_state import FILES, HOME, LONG_SCRIPT, project_gate, relocated_user

ARCHIVE = Path(os.environ.get("SIGNOFF_OLD_STATE", Path(__file__).with_name("state-0.1.0.tar.gz")))
OLD_BINARY = os.environ.get("SIGNOFF_OLD_BINARY")
# As CHANGELOG.md says, a waiting proposal gets a new digest.
RESTATED = {"digest"}


@pytest.fixture
def owner(binary, base):
    """Has the old home folder as a restored backup does: with new inodes and change times."""
    user = relocated_user(binary, base)
    user.write("archive", ARCHIVE.read_bytes())
    user.shell("tar -C ~ -xpzf ~/archive --xattrs --no-same-owner --warning=no-timestamp")
    user.said = json.loads((user.home / "said.json").read_text())
    user.log, = user.home.glob(".local/state/signoff/*/audit.jsonl")
    yield user
    user.close()


@pytest.fixture
def gate(owner):
    """Whatever a test does, the old log must go on unchanged, in one chain."""
    old_log = owner.log.read_bytes()
    gate = project_gate(owner)
    gate.open()
    yield gate
    gate.close()
    assert owner.log.read_bytes().startswith(old_log)
    gate.run("log", "verify", "--expect", owner.said["checkpoint"], check=True)


@pytest.fixture(params=["times_kept", "times_lost"])
def project(request, owner):
    """The workspace, also as `cp -r` would restore it."""
    if request.param == "times_lost":
        owner.shell("find ~ -exec touch -h {} +")
    return owner.home / "project"


def assert_says_as_much(now, before, where):
    """A later version may add keys."""
    if isinstance(before, dict):
        for key in before:
            assert_says_as_much(now.get(key), before[key], f"{where}.{key}")
    elif isinstance(before, list):
        assert now is not None and len(now) == len(before), where
        for index, pair in enumerate(zip(now, before)):
            assert_says_as_much(*pair, f"{where}[{index}]")
    else:
        assert now == before, where


def lasting(proposal):
    changing = RESTATED if proposal["status"] == "pending" else ()
    return {key: value for key, value in proposal.items() if key not in changing}


def test_list_and_show_say_what_they_said(owner, gate):
    said = owner.said
    assert {row["status"] for row in said["list"]} == {
        "pending", "held", "done", "rejected", "withdrawn"}
    for _ in "the first start", "the next":
        assert_says_as_much(gate.list(), [lasting(row) for row in said["list"]], "list")
        for id, shown in said["show"].items():
            assert_says_as_much(gate.show(id), lasting(shown), id)
        assert gate.run("show", "files", "--patch").stdout == said["patch"]
        gate.close()
        gate.open()


def test_the_stale_index_is_removed(owner):
    assert owner.log.with_name("audit.index").exists()
    project_gate(owner).open()
    assert not owner.log.with_name("audit.index").exists()


def test_the_log_is_read_verified_and_exported(owner):
    def log(*words):
        return owner.run("log", *words, check=True).stdout

    checkpoint = owner.said["checkpoint"]
    assert log("checkpoint").strip() == checkpoint
    assert log("--json") == owner.log.read_text()
    assert len(log().splitlines()) == int(checkpoint.split(":")[0])
    assert "| 1100" in log("long") and "was pruned" in log("pruned")
    assert "+echo as edited" in log("edited") and "not today" in log("--outcome", "rejected")
    log("export", f"{HOME}/export")
    for folder in [], [f"{HOME}/export"]:
        verdict = json.loads(log("verify", "--json", "--expect", checkpoint, *folder))
        assert verdict["ok"] and verdict["pruned"] == 1 and verdict["blobs"] >= 3
    page = (owner.home / "export/index.html").read_text()
    assert all(text in page for text in [checkpoint, "the reason for kept", "Add a feature"])


def test_the_chain_goes_on_in_version_2(owner, gate):
    seq, last_hash = owner.said["checkpoint"].split(":")
    first = json.loads(owner.log.read_text().splitlines()[int(seq)])
    assert (first["v"], first["prev"], first["prev_kept"]) == (2, last_hash, last_hash)


@pytest.mark.skipif(not OLD_BINARY, reason="`make test-upgrade` builds 0.1.0")
def test_0_1_0_refuses_the_new_log_and_leaves_it_alone(owner, binary, gate):
    gate.close()
    log = owner.log.read_bytes()
    owner.install(OLD_BINARY)
    for words in ["serve", *gate.options], ["log", "verify"]:
        done = owner.run(*words)
        assert done.returncode != 0 and "format version 2" in done.stdout + done.stderr
    assert owner.log.read_bytes() == log
    owner.install(binary)


def test_waiting_proposals_run_and_used_ids_do_not(gate):
    for id, output in ("waiting", "hello north\n"), ("edited", "as edited\n"):
        gate.run("approve", id, "--digest", gate.show(id)["digest"], check=True)
        assert gate.json("wait", id)["stdout"] == output
    again = gate.submit(LONG_SCRIPT, "--id", "long", "--agent", "writer",
                        "--reason", "the reason for long")
    assert again["stdout"].endswith("\n1100\n")
    assert gate.run("log", "long", "--json").stdout.count('"event":"finished"') == 1


def test_a_prefix_is_taken_from_a_waiting_proposal(gate):
    assert gate.show("edited")["prefixes"] == ["echo"]
    gate.run("approve", "edited", "--prefix", "echo", check=True)
    assert gate.submit("echo again")["stdout"] == "again\n"


def test_inputs_and_results_wait_at_a_gate_without_a_workspace(owner):
    gate = owner.serve(dir=f"{HOME}/plain")
    gate.run("approve", "inputs", check=True)
    gate.reaches("inputs", "held")
    for id in "inputs", "result":
        gate.run("keep", id, check=True)
        assert gate.run("wait", id, "--out", f"{HOME}/{id}", check=True).stdout == "1100\n"
        assert (owner.home / id / "count").read_text() == "1100\n"


def test_held_files_are_kept_and_undone(project, gate):
    gate.run("keep", "files", check=True)
    assert (project / "made/link").read_text() == "one\ntwo\n"
    assert (project / "new-name").read_text() == FILES["old-name"]
    assert (project / "made/long").read_text().endswith("\n1200\n")
    assert os.access(project / "made/long", os.X_OK)
    assert not {"old-name", "doomed"} & set(os.listdir(project))
    gate.run("undo", "files", check=True)
    assert all((project / name).read_text() == FILES[name]
               for name in ("notes", "old-name", "doomed"))
    assert not {"made", "new-name"} & set(os.listdir(project))


def test_a_held_commit_is_kept_and_undone(owner, project, gate):
    gate.run("keep", "commit", check=True)
    assert owner.shell("git fsck --strict; git log --format=%s; git show HEAD:feature; "
                       "git status -s feature") == "Add a feature\nFirst\nnew\n"
    gate.run("undo", "commit", check=True)
    assert owner.shell("git log --format=%s; git status -s feature") == "First\n"


def test_what_was_kept_is_undone(project, gate):
    assert (project / "report").read_text() == "second\n"
    gate.run("undo", "kept", check=True)
    assert (project / "report").read_text() == "first\n" and not (project / "appendix").exists()


def test_conflicts_old_and_new_protect_the_newer_edit(owner, project, gate):
    owner.write("project/notes", "ONE\n")
    for id, path in ("conflict", "shared"), ("files", "notes"):
        refused = gate.run("keep", id)
        assert refused.returncode != 0 and path in refused.stdout + refused.stderr
    gate.run("keep", "conflict", "beside", check=True)
    assert [(project / name).read_text() for name in ("shared", "notes", "beside")] == [
        "mine\n", "ONE\n", "fine\n"]


def test_standing_approvals_apply(gate):
    standing = [json.loads(line) for line in gate.run("standing", "--json").stdout.splitlines()]
    for saved, code in zip(standing, ["echo exactly this", "wc -c report"], strict=True):
        assert gate.show(gate.propose(code))["decided_by"] == f"policy:{saved['id']}"
    assert gate.show(gate.propose("echo exactly that"))["status"] == "pending"


def test_scratch_is_seen_and_the_settings_hold(owner, gate):
    id = gate.propose("cat cache/deep/entry; test -e payroll || echo hidden")
    gate.run("approve", id, check=True)
    assert gate.json("wait", id)["stdout"] == "warm\nhidden\n"
    assert not (owner.home / "project/cache").exists()
    assert gate.submit("sudo id")["message"] == "Nothing needs root."


def test_old_blobs_are_pruned_but_for_those_that_wait(owner, gate):
    if (owner.home / "said.json").stat().st_mtime > time.time():
        pytest.skip("by this machine's clock, the old state has yet to be written")
    assert json.loads(gate.run("log", "prune", "--json", "--older-than", "0").stdout)["removed"]
    assert "was pruned" in gate.run("log", "long", check=True).stdout
    gate.run("keep", "files", check=True)
