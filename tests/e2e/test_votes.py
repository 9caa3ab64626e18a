"""Questions, their statements and the votes on them."""

import hashlib
import json

import pytest
from harness import wait_for

MANY = "mkdir many; cd many; seq -f 'file-with-a-rather-long-name-%060g' 3500 | xargs touch"


def statement(gate, id, question):
    """It is checked to be canonical, and to be what the digest names."""
    text = gate.run("show", id, "--statement", question, check=True).stdout
    digest = gate.show(id)["digest" if question == "run" else "changes_digest"]
    assert hashlib.sha256(text.encode()).hexdigest() == digest
    assert json.dumps(json.loads(text), sort_keys=True, separators=(",", ":")) == text
    return json.loads(text)


def test_each_vote_names_its_statement(me):
    project = me.folder("project")
    gate = me.serve("--workspace", project, "--expose", me.folder("tools"))
    id = gate.propose("echo 1 > a", "--reason", "why")
    run = statement(gate, id, "run")
    assert (run["reason"], run["sandbox"]["expose"]) == ("why", [str(me.home / "tools")])
    assert "no statement" in gate.run("show", id, "--statement", "keep").stderr
    gate.run("approve", id, "-m", "ticket 12", check=True)
    held = gate.reaches(id, "held")
    assert statement(gate, id, "keep")["run"] == held["digest"]
    assert "has changed" in gate.run("keep", id, "--digest", held["digest"]).stderr
    gate.run("keep", id, "--digest", held["changes_digest"], check=True)
    gate.close()
    gate.open()
    shown = gate.show(id)
    assert [(vote["question"], vote["in_favour"], vote["digest"], vote.get("message"))
            for vote in shown["votes"]] == [("run", True, held["digest"], "ticket 12"),
                                            ("keep", True, held["changes_digest"], None)]
    assert not shown["message"]


@pytest.mark.parametrize("setting", [("--env", "A=2"), ("--show", ".env"), ("--disk", "2G")])
def test_another_sandbox_voids_the_digest_of_a_waiting_script(me, setting):
    gate = me.serve("--env", "A=1")
    id = gate.propose("echo ran")
    before = gate.show(id)["digest"]
    gate.close()
    gate.open()
    assert gate.show(id)["digest"] == before and not gate.records("restated")
    gate.close()
    gate.options += setting
    gate.open()
    assert "has changed" in gate.run("approve", id, "--digest", before).stderr
    statement(gate, id, "run")
    gate.run("approve", id, "--digest", gate.show(id)["digest"], check=True)
    assert gate.json("wait", id)["stdout"] == "ran\n"
    assert gate.records("approved")[0]["digest"] == gate.records("restated")[0]["digest"] != before


def test_an_approval_of_exactly_this_does_not_depend_on_the_reason(me):
    gate = me.serve()
    first = gate.propose("echo same", "--reason", "one")
    gate.run("approve", first, "--always", check=True)
    again = gate.submit("echo same", "--reason", "two")
    assert again["stdout"] == "same\n" and again["digest"] != gate.show(first)["digest"]


def test_long_lists_lie_in_blobs_and_read_as_short_ones_do(me):
    project = me.folder("project")
    gate = me.serve("--workspace", project, "--approve", "all", "--keep-new", "many")
    id = gate.propose(MANY + "; touch ../other")
    wait_for(lambda: gate.records("kept-new"), "the new files to be kept")
    gate.close()
    gate.open()
    assert len(list((project / "many").iterdir())) == 3500
    assert statement(gate, id, "keep")["changes"]["count"] == 3502
    assert "did not change absent" in gate.run("keep", id, "absent").stderr
    gate.run("keep", id, "other", check=True)
    result = gate.json("wait", id)
    assert len(result["changes"]) == 3502 and not result.get("not_kept")
    gate.run("undo", id, check=True)
    assert not list(project.iterdir())
    assert max(len(json.dumps(record)) for record in gate.records()) < 5000
    assert "0003500" in gate.run("log", id, check=True).stdout
    gate.run("log", "verify", check=True)


def test_a_long_list_of_inputs_is_shown_and_edited(me):
    me.call(["sh", "-c", MANY], check=True)
    gate = me.serve()
    id = gate.propose("true", "--input", me.home / "many")
    assert "overflow" in gate.records("proposed")[0] and len(gate.show(id)["inputs"]) == 3501
    gate.run("edit", id, "-", input="ls many | wc -l", check=True)
    assert statement(gate, id, "run")["inputs"]["count"] == 3501
    gate.run("approve", id, check=True)
    assert gate.json("wait", id)["stdout"] == "3500\n"
