"""--git on drafts: each repository is a real one inside, and only checked data comes out."""

import hashlib

import drafts
import pytest
from test_git import DATED, DAY, STATE, repository, shell
from trees import project, settle, snapshot

FILES = "-c protocol.file.allow=always"
SESSION = ("--session", "s")


def serve(user, top, *options):
    return drafts.serve(user, top, "--git", *options)


def run(gate, code, words=SESSION):
    """Runs it until it is held or done."""
    shown = settle(gate, gate.propose(f"set -e; {DATED}{code}", *words))
    assert shown["exit_code"] == 0, f"{code}: {shown['stdout']}{shown['stderr']}{notes(shown)}"
    return shown


def hold(gate, code, words=SESSION):
    shown = run(gate, code, words)
    assert shown["status"] == "held", shown
    return shown


def keep(gate, code, words=SESSION):
    shown = run(gate, code, words)
    if shown["status"] == "held":
        gate.run("keep", shown["id"], check=True)
        gate.reaches(shown["id"], "done")
    return shown


def read(gate, code, words=SESSION):
    shown = run(gate, code, words)
    assert (shown["status"], shown["changes_status"]) == ("done", "none"), shown
    return shown["stdout"]


def notes(shown):
    return " ".join(shown.get("notes") or ())


def with_submodule(user):
    top, library = repository(user), repository(user, "library")
    shell(user, top, f"git {FILES} submodule add -q {library} lib; git commit -qm lib")
    return top


@pytest.mark.parametrize("kind, words", [("plain", SESSION), ("plain", ()), ("worktree", SESSION),
                                         ("sha256-index4", SESSION)])
def test_a_day_of_git_ends_as_it_does_directly(me, kind, words):
    init = "--object-format=sha256" if "sha256" in kind else ""
    top, twin = (repository(me, name, init) for name in ("project", "twin"))
    for folder in top, twin:
        if kind == "worktree":
            shell(me, folder, f"git switch -q --detach; git worktree add -q {folder}-tree main")
        if "index4" in kind:
            shell(me, folder, "git update-index --index-version 4")
    if kind == "worktree":
        top, twin = me.home / "project-tree", me.home / "twin-tree"
    gate = serve(me, top)
    inside = STATE.replace("ls-files -sv", "ls-files -s")
    states, ids = [shell(me, top, STATE)], []
    for code in DAY:
        shown = keep(gate, code, words)
        assert not notes(shown), code
        ids.append(shown["id"])
        shell(me, twin, code)
        states.append(shell(me, top, STATE))
        assert states[-1] == shell(me, twin, STATE), code
    for id, state in zip(reversed(ids), reversed(states[:-1])):
        gate.run("undo", id, check=True)
        assert shell(me, top, STATE) == state
        assert read(gate, inside, words) == shell(me, top, inside)


def test_reading_leaves_nothing_to_review_and_shows_no_credential(user):
    top = repository(user)
    user.write(".config/git/ignore", "*.swp\n")
    user.write(".config/git/attributes", "a mine\n")
    shell(user, top, "git remote add origin https://me:canary@example.test/r.git; touch a x.swp; "
          "git config http.extraHeader canary; git config alias.x '!canary'; "
          "git config filter.x.clean 'sed s/canary/hidden/'; "
          "git update-ref -m 'pull https://canary@example.test' refs/heads/new HEAD; "
          "echo canary >.git/FETCH_HEAD; echo 'curl https://a:canary@b' >.git/hooks/pre-push; "
          "chmod +x .git/hooks/pre-push; chmod -R go= .git")
    before = snapshot(top)
    assert read(serve(user, top),
                "git status --short; git diff; git log --format='%an %s'; git check-attr -a a; "
                "git remote get-url origin; git gc -q; ! grep -r canary .git ~/.config") == \
        "Op first\na: mine: set\nhttps://example.test/r.git\n"
    assert snapshot(top) == before


def test_a_fresh_copy_needs_no_hashing_and_shares_no_inode(user):
    top = repository(user)
    shell(user, top, "echo 1 >b; git add b; git commit -qm b; touch -d 2020-01-01 a b; git status; "
          "echo 2 >b; touch -d 2020-01-01 b")
    gate = serve(user, top)
    assert read(gate, "git diff-files --name-only; find .git -type f -links +1") == "b\n"


def test_the_operators_work_reaches_the_draft(me):
    top = repository(me)
    gate = serve(me, top)
    state = "git status -sb; git log --format=%s; git branch -a; git config user.name; git fsck"
    for code in [":", "echo 2 >a; git commit -qam two", "git switch -q old", "git gc -q",
                 "git branch -qD main; git branch main/x", "echo 1 >n; git add -N n",
                 "git add n; git stash -q", "git config --global user.name Al",
                 "git remote add o ../project; git fetch -q o; git branch -qu o/old",
                 "git config include.path ~/more", "git config -f ~/more user.name Cy"]:
        shell(me, top, code)
        assert read(gate, state) == shell(me, top, state), code


def test_unkept_work_is_merged_ref_by_ref_and_neither_side_is_overwritten(me):
    top = repository(me)
    gate = serve(me, top, *drafts.LATER)
    drafts.output(gate, "echo 1 >ours; git add ours; git commit -qm ours")
    shell(me, top, "git tag v1; git branch -qD old; echo 1 >theirs; git add .; "
          "git commit -qm theirs")
    theirs = shell(me, top, "git rev-parse HEAD").strip()
    result = drafts.command(gate, "git log --format=%s; git tag; git branch")
    assert result["stdout"] == "ours\nfirst\nv1\n* main\n" and theirs[:12] in notes(result)
    assert "conflict" in gate.run("keep", drafts.only_gathered(gate)).stderr
    assert shell(me, top, "git log --format=%s") == "theirs\nfirst\n"
    drafts.output(gate, f"git rebase -q --autostash {theirs}")
    gate.run("keep", gate.show(drafts.only_gathered(gate))["id"], check=True)
    state = "git status -s; git log --format=%s"
    assert shell(me, top, state) == drafts.output(gate, state) == "ours\ntheirs\nfirst\n"


def test_an_approval_with_its_changes_keeps_no_other_commands_commit(me):
    top = repository(me)
    gate = me.serve("--workspace", top, "--git", "--sessions", *drafts.LATER)
    ids = []
    for code, words in [("git commit -q --allow-empty -m wanted", ("--keep",)),
                        ("git commit -q --allow-empty -m unseen", ()), ("echo >b", ("--keep",))]:
        ids.append(gate.propose(code, *SESSION))
        gate.run("approve", ids[-1], *words, check=True)
        gate.reaches(ids[-1], "done")
    assert shell(me, top, "git log --format=%s; git status -s") == "wanted\nfirst\n?? b\n"
    (change,) = gate.show(drafts.only_gathered(gate))["changes"]
    assert change["made_by"] == [ids[1]]


def test_a_commit_builds_on_one_that_still_waits(me):
    top = repository(me)
    gate = serve(me, top)
    first, second = (hold(gate, f"echo {n} >a; git commit -qam {n}") for n in ("one", "two"))
    assert second["changes"][0]["group"].startswith('git: commit "two", main moved')
    for held in first, second:
        gate.run("keep", held["id"], check=True)
    state = "git status -s; git log --format=%s; git reflog --format=%gs"
    assert shell(me, top, state) == read(gate, state)
    assert shell(me, top, "git log --format=%s") == "two\none\nfirst\n"


@pytest.mark.parametrize("words", [SESSION, ()])
def test_a_discard_takes_the_repository_back(me, words):
    top = repository(me)
    gate = serve(me, top)
    state = "git status -sb; git reflog; git branch; git config user.name; ls -A . .git/hooks"
    before = read(gate, state, words)
    for code in ["git config user.name X; echo x >.git/hooks/pre-push; git switch -qc new; "
                 "echo 2 >a; git commit -qam x; git gc -q --prune=now",
                 "git worktree add -q trees/x", "git clone -q . deep/copy"]:
        held = hold(gate, code, words)
        gate.run("discard", held["id"], check=True)
        gate.reaches(held["id"], "done")
        assert read(gate, state, words) == before, code


def test_a_run_without_a_session_leaves_nothing_to_the_next(me):
    gate = serve(me, repository(me))
    read(gate, "git config a.b c; echo x >.git/hooks/x; echo x >.git/junk; "
         "for f in .git/objects/pack/*; do chmod +w $f; echo x >$f; done", ())
    assert read(gate, "git config a.b || ls .git/hooks; test ! -e .git/junk; git fsck; "
                "git log --format=%s", ()) == "first\n"


@pytest.mark.parametrize("ends", [False, True])
def test_a_session_leaves_no_hook_or_setting_to_the_next(me, ends):
    gate = serve(me, repository(me))
    read(gate, "git config a.b c; echo x >.git/hooks/x")
    if ends:
        gate.run("end", "s", check=True)
    assert read(gate, "git config a.b || ls .git/hooks", ("--session", "next")) == ""


def test_branching_and_giving_up_need_no_look(me):
    top = repository(me)
    shell(me, top, "git remote add o ../project; git fetch -q o; git switch -qc side; echo s >a; "
          "mkdir d; echo s >d/s; git add .; git commit -qm side; git switch -q main; echo m >a; "
          "git commit -qam m; git update-ref refs/remotes/o/topic HEAD")
    gate = serve(me, top)
    assert drafts.command(gate, "git checkout -qb topic o/topic")["changes_status"] == "kept"
    assert shell(me, top, "git status -sb") == "## topic...o/topic\n"
    for command in "rebase", "merge":
        keep(gate, f"! git {command} side")
        assert drafts.command(gate, f"git {command} --abort")["changes_status"] == "kept"
        assert shell(me, top, "git status -sb; cat a; ls") == "## topic...o/topic\nm\na\n"
    keep(gate, "! git merge side")
    for code in ["git merge --abort; echo more >>a", "git tag v", "git branch o/topic",
                 "git branch -f old side", "git symbolic-ref HEAD refs/heads/old"]:
        held = hold(gate, code)
        gate.run("discard", held["id"], check=True)


def test_hooks_run_inside_and_editing_one_waits_for_a_person(me):
    top = repository(me)
    shell(me, top, "mkdir tools; printf '#!/bin/sh\\necho $0 >&2; exit 1\\n' >tools/pre-commit; "
          "chmod +x tools/pre-commit; cp -r tools ~/hooks")
    gate = serve(me, top, "--changes", "keep")
    for setup, is_projects in [("cp tools/pre-commit .git/hooks", False),
                               ("ln -sf ../../tools/pre-commit .git/hooks", True),
                               ("git config core.hooksPath ~/hooks", False),
                               ("git config core.hooksPath tools", True)]:
        shell(me, top, setup)
        assert "pre-commit" in read(gate, "! git commit -q --allow-empty -m x 2>&1"), setup
        if is_projects:
            held = hold(gate, "echo : >>tools/pre-commit")
            assert "Git runs this" in held["changes"][0]["warning"]
            gate.run("discard", held["id"], check=True)


def test_editing_what_gits_settings_name_waits_for_a_person(me):
    top = repository(me)
    shell(me, top, "touch team filter; git config include.path ../team; "
          "git config filter.x.clean 'sh ./filter'; git config core.hooksPath tools")
    gate = serve(me, top, "--changes", "keep")
    held = hold(gate, "git worktree add -q new; mkdir new/tools; "
                "echo '#' | tee team filter plain new/tools/pre-push")
    assert [change["path"] for change in held["changes"]
            if "Git runs this" in change.get("warning", "")] == \
        ["filter", "new/tools", "new/tools/pre-push", "team"]


def test_what_git_could_run_is_never_kept(me):
    top = repository(me)
    gate = serve(me, top)
    evil = "echo x >$1/hooks/post-checkout; git --git-dir=$1 config core.fsmonitor canary"
    for code in [f"set .git; {evil}; git remote add a 'ext::canary'; git remote add b ./canary; "
                 "git config branch.main.remote canary; git remote add c https://x:canary@y/z; "
                 "git remote add d ssh://-ocanary/x; git remote add good git@example.test:r.git",
                 f"git init -q new; set new/.git; {evil}; echo canary >new/.git/commondir.x",
                 "echo 2 >a; git commit -qam x; ! git rebase -q -x false -x canary HEAD~; "
                 "echo canary >.git/rebase-merge/strategy"]:
        keep(gate, code)
    assert shell(me, top, "git remote; find . -name post-checkout; test -d .git/rebase-merge; "
                 "grep -rl canary . || :") == "good\n"


def test_damage_is_refused_and_does_not_stop_the_session(me):
    top = repository(me)
    shell(me, top, "git worktree add -q ../elsewhere old")
    gate = serve(me, top)
    before = snapshot(top)
    for code in [
        "echo " + "1" * 40 + " >.git/refs/heads/main", "echo 'ref: ../../x' >.git/HEAD",
        "echo junk >.git/index", "ln -s /etc .git/refs/heads/link", "rm .git/HEAD", "rm -rf .git",
        "rm -rf .git; ln -s /etc .git",
        """blob=$(echo x | git hash-object -w --stdin)
           tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree)
           git branch bad $(git commit-tree -m x $tree)""",
        "echo x >xgit; git add xgit; rm xgit; git rm -q --cached --sparse a .env; "
        "sed -i s/xgit/.git/ .git/index",
    ]:
        shown = run(gate, code, ())
        assert "cannot be kept" in notes(shown) and snapshot(top) == before, (code, shown)
        assert read(gate, "git status -s; git log --format=%s", ()) == "first\n", code
    for target in ".git/worktrees/elsewhere", ".git", "/etc":
        shown = keep(gate, f"mkdir -p x; echo 'gitdir: ../{target}' >x/.git", ())
        assert "cannot be kept" in notes(shown) and not (top / "x/.git").exists()


def test_a_repository_made_inside_is_kept_and_undone(me):
    me.write(".gitconfig", "[user]\nname = Op\nemail = op@example.test\n"
             "[init]\ndefaultBranch = x\n")
    top = project(me, {"a": "1\n"})
    gate = serve(me, top)
    before = snapshot(top)
    made = keep(gate, "git init -q; git add a; git commit -qm one")
    assert "new repository" in made["changes"][0]["group"]
    state = "git status -sb; git log --format='%an %s'; git fsck"
    assert shell(me, top, state) == read(gate, state) == "## x\nOp one\n"
    cloned = keep(gate, "git clone -q . deep/copy")
    assert shell(me, top / "deep/copy", state) == "## x...origin/x\nOp one\n"
    for shown in cloned, made:
        gate.run("undo", shown["id"], check=True)
    assert snapshot(top).keys() == before.keys()
    assert read(gate, "ls -A") == "a\n"


def test_worktrees_come_and_go(me):
    top = repository(me)
    shell(me, top, "echo trees >.git/info/exclude; git rm -q --cached .env; git commit -qm env; "
          "echo .env >>.git/info/exclude; git worktree add -q trees/theirs")
    gate = serve(me, top)
    state = "git worktree list --porcelain; for t in trees/*; do git -C $t status -sb; done"
    for code in ["git worktree add -q trees/x -b x",
                 "cd trees/x; echo 2 >a; git commit -qam x; cd -",
                 "git worktree move trees/x trees/y", "git worktree remove trees/theirs"]:
        assert not notes(keep(gate, code)), code
        assert shell(me, top, state) == read(gate, state), code
    assert shell(me, top, "ls trees .git/worktrees; git log -1 --format=%s x") == \
        ".git/worktrees:\nx\n\ntrees:\ny\nx\n"
    shell(me, top, "git worktree add -q trees/z; git worktree remove trees/y")
    assert shell(me, top, state) == read(gate, state)


@pytest.mark.parametrize("linked", [False, True])
def test_submodules_and_nested_clones(me, linked):
    top = with_submodule(me)
    if linked:
        shell(me, top, f"git worktree add -q ../tree; "
              f"git -C ../tree {FILES} submodule update -q --init")
        top = me.home / "tree"
    shell(me, top, "git clone -q ../library 'vendor/a [clone]'; echo vendor >.gitignore")
    gate = serve(me, top)
    shown = keep(gate, "for r in lib vendor/*; do (cd \"$r\"; echo 2 >a; git commit -qam inner) "
                 "done; git commit -qam outer")
    assert "in lib" in shown["changes"][0]["group"] and not notes(shown)
    keep(gate, f"git init -q /tmp/more; git -C /tmp/more commit -q --allow-empty -m more; "
         f"git {FILES} submodule add -q /tmp/more deep/more; git commit -qm more")
    state = ("git status -s; git submodule status; "
             "for r in . lib vendor/* deep/more; do git -C \"$r\" log -1 --format=%s; done")
    assert shell(me, top, state) == read(gate, state)
    assert shell(me, top, state).endswith("more\ninner\ninner\nmore\n")


def test_a_workspace_that_is_a_submodule(me):
    top = with_submodule(me) / "lib"
    keep(serve(me, top), "echo 2 >a; git commit -qam inner")
    assert shell(me, top, "git status -s; git log -1 --format=%s") == "inner\n"


def test_a_workspace_below_the_top(me):
    top = repository(me)
    shell(me, top, "mkdir web; echo 1 >web/page; echo '*.log' >.gitignore; git add .; "
          "git commit -qm web; echo unsaved >a")
    gate = serve(me, top / "web")
    assert read(gate, "ls -A ..; git status -s") == ".git\nweb\n"
    shown = keep(gate, "echo 2 >page; touch x.log; git add -A :/; git commit -qm page")
    assert [change["path"] for change in shown["changes"]] == [".git", "page", "x.log"]
    assert shell(me, top, "git status -s; git show --format= --name-only") == " M a\nweb/page\n"
    held = hold(gate, "git rm -q --cached --sparse ../a")
    assert "outside the workspace" in held["changes"][0]["warning"]


def test_a_repository_that_is_not_the_projects_is_not_given(me):
    secret = repository(me, "private")
    top = project(me, {"sub/a": "1\n"})
    shell(me, me.home, f"git init -q; echo 'gitdir: {secret}/.git' >{top}/sub/.git")
    assert read(serve(me, top), "git log 2>/dev/null || git -C sub log 2>/dev/null || echo none") \
        == "none\n"


def test_lfs_objects_go_in_and_come_out_by_their_hash(me):
    top = repository(me)
    shell(me, top, "git lfs install; git lfs track '*.bin'; echo old >a.bin; git add -A; "
          "git commit -qm lfs; touch a.bin")
    gate = serve(me, top)
    assert read(gate, "git status -s; git cat-file --filters HEAD:a.bin") == "old\n"
    name = hashlib.sha256(b"new\n").hexdigest()
    stored = f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}"
    assert "not what its name says" in notes(run(
        gate, f"echo new >b.bin; git add b.bin; rm b.bin; echo bad >{stored}", ()))
    keep(gate, "echo new >a.bin; git commit -qam new")
    assert shell(me, top, "git status -s; git cat-file --filters HEAD:a.bin") == "new\n"


@pytest.mark.parametrize("options, then", [
    ("--depth 1", ":"), ("--shared", ":"), ("--filter=blob:none", ":"),
    ("--filter=blob:none --sparse", "git sparse-checkout set in"),
    ("--sparse", "git sparse-checkout set --sparse-index in")])
def test_clones_of_every_kind(me, options, then):
    origin = repository(me, "origin")
    shell(me, origin, "git config uploadpack.allowFilter true; mkdir in out; echo 1 >in/a; "
          "echo out >out/a; echo 2 >a; git add .; git commit -qm second")
    source = origin if options == "--shared" else f"file://{origin}"
    shell(me, me.home, f"git clone -q {options} {source} project; cd project; {then}")
    top = me.home / "project"
    gate = serve(me, top)
    state = "git status -sb; git log --format=%s; ls"
    assert read(gate, state) == shell(me, top, state)
    keep(gate, "echo 2 >in/a; git commit -qam third")
    assert shell(me, top, "git status -s; git show --format= --name-only; git fsck") == "in/a\n"
    assert read(gate, state) == shell(me, top, state)


def test_what_git_ignores_is_scratch_by_the_workspaces_rules(me):
    top = repository(me)
    shell(me, top, "mkdir -p dist src; echo 1 >dist/tracked; git add .; git commit -qm dist; "
          "printf 'dist/\\n*.o\\n!keep.o\\n/only\\n' >.gitignore; echo '*.tmp' >.git/info/exclude")
    gate = serve(me, top, "--scratch-ignored")
    held = hold(gate, "echo '*' >src/.gitignore; echo 2 | tee dist/tracked dist/new src/a.o "
                "src/keep.o only src/only x.tmp src/dist")
    assert [change["path"] for change in held["changes"]] == \
        ["dist/tracked", "src/.gitignore", "src/dist", "src/keep.o", "src/only"]
    gate.run("keep", held["id"], check=True)
    assert read(gate, "echo 1 >src/later") == ""


def test_unkept_work_outlasts_the_gate(me):
    top = with_submodule(me)
    gate = serve(me, top)
    held = hold(gate, "git init -q new; cd lib; echo 2 >a; git commit -qam inner; cd ..")
    gate.close()
    shell(me, top, "git tag meanwhile")
    gate.open()
    assert read(gate, "git tag; git -C lib log -1 --format=%s") == "meanwhile\ninner\n"
    gate.run("keep", held["id"], check=True)
    state = "git -C lib status -s; git -C lib log -1 --format=%s; git -C new rev-parse --git-dir"
    assert shell(me, top, state) == read(gate, state) == "inner\n.git\n"


def test_git_stops_in_a_repository_that_cannot_be_given(me):
    top = with_submodule(me)
    shell(me, top, "git -C lib update-index --split-index; echo edited >a")
    gate = serve(me, top)
    shown = run(gate, "git status -s; ! git -C lib reset --hard")
    assert shown["stdout"] == " M a\n" and "--no-split-index" in notes(shown)
    shell(me, top, "git -C lib update-index --no-split-index")
    assert read(gate, "git -C lib log --format=%s; git status -s") == "first\n M a\n"


def test_the_hosts_git_runs_only_for_new_objects(me):
    top = repository(me)
    log = me.home / "calls"
    me.write("bin/git", f'#!/bin/sh\necho $1 >>{log}\nexec /usr/bin/git "$@"\n').chmod(0o755)
    gate = me.serve("--workspace", top, "--git", "--sessions", "--approve", "all",
                    env={"PATH": f"{me.home}/bin:/usr/bin:/bin"})
    read(gate, ":")
    log.write_text("")
    drafts.output(gate, "/usr/bin/git status; /usr/bin/git branch new")
    shell(me, top, "git commit -q --allow-empty -m theirs")
    assert read(gate, "/usr/bin/git log -1 --format=%s") == "theirs\n" and not log.read_text()
    hold(gate, "echo 2 >a; /usr/bin/git commit -qam ours")
    assert 0 < len(log.read_text().split()) <= 8


@pytest.mark.parametrize("commits", [False, True])
def test_a_restart_without_git_shows_no_repository_and_loses_no_commit(me, commits):
    top = repository(me)
    gate = drafts.serve(me, top, *drafts.LATER, "--git")
    drafts.output(gate, "echo 2 >a; git commit -qam ours" if commits else "git log")
    gate.close()
    gate.options = gate.options[:-1]
    gate.open()
    assert drafts.output(gate, "ls -A") == "a\n"
    if commits:
        id = drafts.only_gathered(gate)
        assert 'commit "ours"' in gate.run("show", id).stdout
        gate.run("keep", id, check=True)
        assert shell(me, top, "git log -1 --format=%s; git status -s") == "ours\n"
    for name in "s", "another":
        assert drafts.output(gate, "ls -A; sleep 600 &", name) == "a\n"
    assert not drafts.gathered(gate)


@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize("adding", ["clone", "submodule add"])
def test_a_repository_leaves_the_draft_once_its_folder_is_hidden(me, adding, commits):
    top, library = repository(me), repository(me, "library")
    shell(me, top, f"git {FILES} {adding} -q {library} lib")
    gate = drafts.serve(me, top, *drafts.LATER, "--git")
    drafts.output(gate, "git -C lib " + ("commit --allow-empty -m ours" if commits else "log"))
    gate.close()
    gate.options += ("--hide", "lib")
    gate.open()
    look = "for at in lib/.git .git/modules/lib; do test -e $at && echo $at; done; true"
    if commits:
        assert "hidden now" in gate.submit(look, *SESSION)["message"]
        id = drafts.only_gathered(gate)
        assert 'commit "ours"' in gate.run("show", id).stdout
        gate.run("discard", id, check=True)
    assert drafts.output(gate, look) == ""
    shell(me, top, "git -C lib commit -q --allow-empty -m theirs")
    assert drafts.output(gate, look) == "" and not drafts.gathered(gate)
    gate.close()
    gate.options = gate.options[:-2]
    gate.open()
    assert drafts.output(gate, "git -C lib log -1 --format=%s") == "theirs\n"
