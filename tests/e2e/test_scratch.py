"""--scratch: writes that last from run to run, need no review and never reach the workspace."""

import pytest
from test_run_folder import PYTHON, WITHOUT_XATTRS
from trees import APPROVE, KEEP, hold, kinds, pause_after, project, snapshot

SCRATCH = ("--scratch", ".venv", "--scratch", "node_modules", "--scratch", "build")


def output(gate, code):
    result = gate.submit(f"set -e; {code}")
    assert (result["exit_code"], result["changes_status"]) == (0, "none"), result
    return result["stdout"]


@pytest.mark.parametrize("wrapper", [(), WITHOUT_XATTRS], ids=["overlay", "copy"])
def test_environments_last_and_stay_out_of_the_workspace(user, wrapper):
    top = project(user, {"web/app.js": ""})
    before = snapshot(top)
    gate = user.serve("--workspace", top, *APPROVE, *SCRATCH, wrapper=wrapper)
    output(gate, f"{PYTHON} -m venv --without-pip .venv; "
           "echo 'print(7)' >$(echo .venv/lib/*/site-packages)/seven.py; "
           "mkdir -p web/node_modules/p new/build; cd web/node_modules; "
           "printf '#!/bin/sh\\necho 8' >p/cli; chmod 555 p/cli p; ln -s p/cli tool")
    gate.close()
    gate.open()
    assert output(gate, ".venv/bin/python -m seven; web/node_modules/tool; ls new") == \
        "7\n8\nbuild\n"
    assert output(gate, "chmod -R u+w web/node_modules; rm -r web/node_modules; ls web") == \
        output(gate, "ls web") == "app.js\n"
    assert snapshot(top) == before
    gate.run("reset", check=True)
    assert output(gate, "ls -A -I signoff-script.sh; mkdir build") == "web\n"
    gate.close()
    gate.run("reset", check=True)
    gate.open()
    assert output(gate, "ls -A -I signoff-script.sh") == "web\n"
    assert len(gate.records("reset")) == 2
    gate.run("log", "verify", check=True)


def test_it_lies_over_what_the_workspace_has_there(me):
    top = project(me, {"build/a": "a", "build/d/b": "b", "sub/build/c": "c", "sub/file": "f"})
    before = snapshot(top / "build")
    gate = me.serve("--workspace", top, *KEEP, *SCRATCH)
    listing = "find build -type f | sort | xargs"
    for code, files in [("rm build/a; echo >build/d/n", "build/d/b build/d/n"),
                        ("rm -r build", None),
                        ("mkdir -p build/d; echo >build/z", "build/z"),
                        ("rm -r build; mkdir build; echo >build/a", "build/a")]:
        output(gate, code)
        assert output(gate, listing if files else "ls") == f"{files or 'sub'}\n"
    assert kinds(gate.submit("rm -r sub")) == {"sub": "deleted", "sub/file": "deleted"}
    assert snapshot(top / "build") == before and (top / "sub/build/c").exists()


def test_it_lasts_when_the_rest_is_discarded_but_not_when_the_run_is_stopped(me):
    gate = me.serve("--workspace", project(me), *APPROVE, *SCRATCH)
    held = hold(gate, "mkdir build; touch build/kept other")
    assert kinds(held) == {"other": "added"}
    gate.run("discard", held["id"], check=True)
    id = pause_after(gate, "touch build/stopped")
    gate.run("stop", id, check=True)
    gate.reaches(id, "done")
    assert output(gate, "ls . build") == ".:\nbuild\n\nbuild:\nkept\n"


def test_it_never_shadows_the_rest_of_the_workspace(me):
    top = project(me, {"a/x": "", "b/x": ""})
    gate = me.serve("--workspace", top, *APPROVE, *SCRATCH)
    output(gate, "mkdir a/build b/build")
    me.call(["sh", "-c", "chmod 700 a; rm -r b; echo file >b"], cwd=top, check=True)
    assert output(gate, "touch a/build/new; stat -c %a a; cat b") == "700\nfile\n"


def test_it_has_a_size_limit(me):
    gate = me.serve("--workspace", project(me), *APPROVE, *SCRATCH, "--scratch-size", "1M")
    fill = "mkdir -p build; head -c 600K /dev/urandom >build/%s"
    for _ in range(3):
        assert "notes" not in gate.submit(fill % "same")
    assert "signoff reset" in gate.submit(fill % "more")["notes"][0]
    assert output(gate, "ls build") == "same\n"
    assert "notes" not in gate.submit("rm build/same; " + fill % "more")


def test_runs_side_by_side_share_it(me):
    gate = me.serve("--workspace", project(me), *APPROVE, *SCRATCH, "--jobs", "4")
    ids = [gate.propose(f"mkdir -p build/{n}; cd build/{n}; touch $(seq 50)") for n in range(6)]
    for id in ids:
        assert gate.reaches(id, "done", "error")["exit_code"] == 0
    assert output(gate, "find build -type f | wc -l") == "300\n"


def test_code_in_it_is_flagged_as_unseen(me):
    top = project(me, {"build/old.py": "", "lib/a.py": ""})
    (top / "link").symlink_to("lib")
    gate = me.serve("--workspace", top, *APPROVE, *SCRATCH)
    output(gate, "echo 'print(1)' >build/new.py")
    for path, unseen in [("build/new.py", True), ("build/no.py", False),
                         ("lib/a.py", True), ("link/a.py", True)]:
        rules = [flag["rule"] for flag in gate.submit(f"python3 {path}")["flags"]]
        assert ("any.dynamic-code.unseen-file" in rules) == unseen, path
