"""The second look: what is held, and keeping, discarding and undoing it."""

import json
import os
import shutil

import pytest
from harness import SECOND_UID, wait_for
from trees import APPROVE, KEEP, hold, kinds, pause_after, project, snapshot, texts


def test_the_real_folder_changes_only_when_kept(user):
    top = project(user, {"sub/a": "old\n", "gone": "x", "moved/b": "b", "mode": "m"})
    before = snapshot(top, times=True)
    gate = user.serve("--workspace", top, *APPROVE)
    held = hold(gate, "import os; print(os.getcwd()); open('a', 'w').write('new\\n'); "
                "os.chdir('..'); os.remove('gone'); os.rename('moved', 'there'); "
                "os.chmod('mode', 0o755); os.symlink('mode', 'link')",
                lang="python", cwd=top / "sub")
    assert held["stdout"] == f"{top}/sub\n"
    assert kinds(held) == {"gone": "deleted", "link": "added", "mode": "modified",
                           "moved": "deleted", "sub/a": "modified", "there": "added",
                           "there/b": "renamed"}
    assert gate.run("show", held["id"], "--file", "sub/a").stdout == "new\n"
    assert snapshot(top, times=True) == before
    gate.kill()
    gate.open()
    gate.run("keep", held["id"], check=True)
    assert texts(top) == {"sub/a": "new\n", "there/b": "b", "mode": "m"}
    gate.kill()
    gate.open()
    gate.run("undo", held["id"], check=True)
    assert snapshot(top, times=True) == before
    assert [record["event"] for record in gate.records() if record.get("id")][-2:] == \
        ["undoing", "undone"]


def test_a_run_that_changed_nothing_is_not_held(me):
    gate = me.serve("--workspace", project(me, {"helper.py": "x = 1", "a": "a"}), *APPROVE)
    result = gate.submit("import py_compile; py_compile.compile('helper.py'); open('a', 'a'); "
                         "open('a', 'w').write('a')", lang="python")
    assert (result["exit_code"], result["changes_status"]) == (0, "none")


def test_some_changes_can_be_kept(me):
    top = project(me, {"a": "1"})
    gate = me.serve("--workspace", top, *APPROVE)
    held = hold(gate, "echo 2 >a; mkdir out; echo 3 >out/x; echo 4 >out/y")
    gate.run("keep", held["id"], "out/y", check=True)
    assert texts(top) == {"a": "1", "out/y": "4\n"}


def test_keep_new_keeps_only_added_regular_files(me):
    top = project(me, {"out/old": "1"})
    gate = me.serve("--workspace", top, *APPROVE, "--keep-new", "out")
    assert gate.submit("echo 2 >out/first")["changes_status"] == "kept"
    held = hold(gate, "echo 3 | tee out/old out/second other; ln -s old out/link")
    wait_for(lambda: (top / "out/second").exists())
    wait_for(lambda: gate.run("discard", held["id"]).returncode == 0)
    assert texts(top) == {"out/old": "1", "out/first": "2\n", "out/second": "3\n"}
    assert not (top / "out/link").is_symlink()


def test_risky_changes_wait_even_when_changes_are_kept(me):
    top = project(me, {".git/config": "ours"})
    before = snapshot(top)
    gate = me.serve("--workspace", top, *KEEP)
    for code in ["mkdir -p .git/hooks; echo x >.git/hooks/pre-commit", "echo x >.bashrc",
                 "mkdir .vscode; echo x >.vscode/tasks.json", "echo x >.mcp.json",
                 "mkdir -p .github/workflows; echo x >.github/workflows/ci.yml", "ln -s .. up"]:
        assert hold(gate, code)["changes"][-1]["warning"]
    assert hold(gate, "echo half >a; sleep 60", "--timeout", "0.5")["stop_reason"] == "timeout"
    assert snapshot(top) == before


def test_set_id_bits_and_special_files_are_never_applied(user):
    top = project(user)
    result = user.serve("--workspace", top, *KEEP).submit(
        "import os, socket; os.mkfifo('pipe'); socket.socket(socket.AF_UNIX).bind('socket'); "
        "open('tool', 'w'); os.chmod('tool', 0o6755)", lang="python")
    assert result["exit_code"] == 0, result["stderr"]
    assert {path: facts[0] for path, facts in snapshot(top).items()} == {b"tool": "-rwxr-xr-x"}


def test_keeping_follows_no_link_out(me):
    top, outside = project(me, {"d/a": "1"}), me.folder("outside")
    (top / "out").symlink_to(outside)
    me.own(top / "out")
    gate = me.serve("--workspace", top, *APPROVE)
    gate.run("keep", hold(gate, "rm out; mkdir out; echo x >out/x")["id"], check=True)
    held = hold(gate, "echo x >d/new")
    shutil.rmtree(top / "d")
    (top / "d").symlink_to(outside)
    assert "conflict" in gate.run("keep", held["id"]).stderr
    assert not list(outside.iterdir())


@pytest.mark.parametrize("theirs", ["edit", "delete"])
def test_an_edit_during_the_run_is_a_conflict(me, theirs):
    top = project(me, {"a": "1"})
    gate = me.serve("--workspace", top, *APPROVE)
    id = pause_after(gate, "echo 2 | tee a b")
    (top / "a").write_text("theirs") if theirs == "edit" else (top / "a").unlink()
    gate.run("stop", id, check=True)
    gate.reaches(id, "held")
    refused = gate.run("keep", id)
    assert refused.returncode != 0 and "conflict" in refused.stderr
    assert json.loads(gate.run("wait", "--json", id).stdout)["changes_status"] == "conflict"
    assert texts(top) == ({"a": "theirs"} if theirs == "edit" else {})


def test_undo_overwrites_no_newer_edit(me):
    top = project(me, {"a": "1", "b": "1"})
    gate = me.serve("--workspace", top, *KEEP)
    id = gate.submit("echo 2 | tee a b")["id"]
    (top / "b").write_text("theirs")
    assert "conflict" in gate.run("undo", id).stderr
    assert texts(top) == {"a": "2\n", "b": "theirs"}


def test_make_is_not_misled(me):
    top = project(me, {"Makefile": "a.out: z.in\n\twc -l <z.in >a.out\n", "z.in": "one\n"})
    gate = me.serve("--workspace", top, *KEEP)
    for code, fresh in [("make", True), ("sleep 0.02; echo two >z.in; make", True),
                        ("sleep 0.02; echo six >z.in", False)]:
        assert gate.submit(code)["changes_status"] == "kept"
        assert (me.call(["make", "-q"], cwd=top).returncode == 0) == fresh


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_a_gate_run_by_root_keeps_ownership(make_user):
    top = project(make_user(SECOND_UID), {"a": "1", "b": "2"})
    gate = make_user(0).serve("--workspace", top, *KEEP)
    assert gate.submit("echo 3 >a; mkdir d; mv b d; echo 4 >d/new")["changes_status"] == "kept"
    assert {facts[1] for facts in snapshot(top).values()} == {SECOND_UID}


def test_the_patch_applies_with_patch(me):
    files = {"edit": "1\n2\n3\n", "gone": "x\n", "empty": "", "moved": "m\n", "mode": "x",
             "two words": "no newline", "new\nline": "a\n", os.fsdecode(b"\xff"): "b\r\n",
             "emptied": "x\n", "folder/only": "o\n", "to-link": "l\n"}
    top, twin = project(me, files), project(me, files, name="twin")
    for folder in top, twin:
        me.call(["sh", "-c", "ln -s edit link; ln -s edit to-file"], cwd=folder, check=True)
    gate = me.serve("--workspace", top, *APPROVE)
    held = hold(gate, r"""sed -i s/2/two/ edit; rm -r gone empty folder to-file; mkdir d
        mv moved 'd/moved here'; chmod +x mode; : >emptied; : >new-empty; echo n >d/new
        for f in two* new?line $(printf '\377'); do printf more >>"$f"; done
        ln -sf mode link; ln -sf mode to-link; echo f >to-file; printf '\0' >binary""")
    patch = gate.run("show", held["id"], "--patch", text=False, check=True).stdout
    me.call(["patch", "-p1"], input=patch, text=False, cwd=twin, check=True)
    gate.run("keep", held["id"], check=True)
    (top / "binary").unlink()
    assert snapshot(twin) == snapshot(top)


def test_without_a_workspace_files_travel(user):
    data = project(user, {"a.csv": "1", "b.csv": "2", "sub/.env": "canary"}, name="data")
    single, out = user.write("single.txt", "3"), user.home / "out"
    gate = user.serve(*KEEP)
    code = "find . -type f | sort; cat data/*.csv single.txt >sum; echo 4 >data/a.csv"
    result = gate.submit(code, "--input", data, "--input", single, "--out", out)
    assert result["stdout"].split() == ["./data/a.csv", "./data/b.csv", "./single.txt"]
    assert "data/b.csv" in gate.run("show", result["id"]).stdout
    assert texts(out) == {"sum": "123", "data/a.csv": "4\n"}
    assert texts(data)["a.csv"] == "1"


def test_git_applies_a_patch_that_swaps_a_file_and_a_folder(me):
    top, twin = (project(me, {"f": "1\n", "d/x": "2\n"}, name) for name in ("project", "twin"))
    gate = me.serve("--workspace", top, *KEEP)
    id = gate.submit("rm -r f d; mkdir f; echo 3 >f/y; echo 4 >d")["id"]
    me.call(["git", "apply"], input=gate.run("show", id, "--patch").stdout, cwd=twin, check=True)
    assert snapshot(twin) == snapshot(top)


def test_paths_are_kept_as_a_shell_completes_them_and_only_those_count_as_seen(me):
    top = project(me)
    gate = me.serve("--workspace", top, *APPROVE)
    held = hold(gate, "mkdir d; echo 1 >d/a.py; echo 2 >b.py")
    assert gate.run("show", held["id"], "--file", "./b.py").stdout == "2\n"
    gate.run("keep", held["id"], "./d/", check=True)
    assert texts(top) == {"d/a.py": "1\n"}
    me.write(top / "b.py", "2\n")
    for path, unseen in [("d/a.py", False), ("b.py", True)]:
        assert ("unseen-file" in str(gate.submit(f"python3 {path}")["flags"])) == unseen


def test_links_that_lead_to_the_gates_own_files_are_never_changed(me):
    top = project(me, {"etc/signoff.json": "{}", "etc/other": "visible"})
    (top / "conf").symlink_to("etc")
    (top / "state").symlink_to(me.folder("real-state"))
    (me.home / "real-state").chmod(0o700)
    gate = me.serve("--workspace", top, "--config", top / "conf/signoff.json", *APPROVE,
                    dir=top / "state")
    for code in ["mkdir new; ln -sfn new conf; ln -sfn new state", "rm -f conf state",
                 "rm -f conf state; mkdir conf state"]:
        held = hold(gate, f"cat conf/*; {code}; date +%N >mark")
        assert held["stdout"] == "visible"
        gate.run("keep", held["id"], check=True)
        assert [(top / name).resolve().name for name in ("conf", "state")] == ["etc", "real-state"]
