"""--git with no session: what scripts do to a repository is reviewed as commits."""

import os

import pytest
from harness import SECOND_UID
from trees import APPROVE, KEEP, hold, project, settle, snapshot

DATES = {"GIT_AUTHOR_DATE": "@1700000000 +0000", "GIT_COMMITTER_DATE": "@1700000000 +0000"}
DATED = "".join(f"export {name}='{value}'; " for name, value in DATES.items())
STATE = ("git for-each-ref; git symbolic-ref -q HEAD || :; git ls-files -sv; git status -s; "
         "git stash list; git reflog; git fsck --strict --no-dangling 2>&1")
DAY = [
    "echo 2 >a; echo new >b; git add -A",
    "git commit -qm 'Add b'",
    "git switch -qc topic/one; git mv b c; git commit -qam 'Move b'",
    "echo 3 >a; git stash -q; echo 4 >a; git stash -q",
    "git stash drop -q stash@{1}; git switch -q main; git tag -a -m tag v1",
    "git stash pop -q; git commit -qam four; git switch -qc side v1",
    "echo 5 >a; git commit -qam five",
    "git merge -q main || git status --short",
    "echo 6 >a; git commit -qam merged; git branch -qD topic/one old; git branch topic",
    "git commit -q --amend -m again; git switch -q --detach",
]


def shell(user, top, code):
    return user.call(["sh", "-ec", code], cwd=top, env=DATES, check=True).stdout


def repository(user, name="project", init=""):
    user.write(".gitconfig", "[user]\nname = Op\nemail = op@example.test\n")
    top = project(user, {"a": "1\n", ".env": "tracked\n"}, name=name)
    shell(user, top, f"git init -qb main {init}; git add -A; git commit -qm first; git branch old; "
          "git gc -q")
    return top


def serve(user, top, *options, **more):
    return user.serve("--workspace", top, "--git", *options, **more)


def do(gate, code):
    """Runs the code, and keeps whatever is held."""
    shown = settle(gate, gate.propose(f"set -e; {DATED}{code}"))
    assert (shown["exit_code"], shown.get("notes")) == (0, None), shown
    if shown["status"] == "held":
        gate.run("keep", shown["id"], check=True)
    return shown


def test_a_commit_is_reviewed_as_a_commit(user):
    top = repository(user)
    gate = serve(user, top, *APPROVE)
    held = hold(gate, "echo fixed >a; git commit -qam 'Fix the parser'")
    assert [change["path"] for change in held["changes"]] == [".git", "a"]
    assert held["changes"][0]["group"].startswith('git: commit "Fix the parser", main moved ')
    assert "+fixed" in gate.run("show", held["id"]).stdout.partition("Patch")[0]
    assert "Fix the parser" in str(gate.records("finished"))
    gate.run("keep", held["id"], check=True)
    assert shell(user, top, "git show --format= --name-status; git ls-files -v") == \
        "M\ta\nH .env\nH a\n"
    assert {facts[1] for facts in snapshot(top).values()} == {user.uid}


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_a_gate_run_by_root_works_in_anothers_private_repository(make_user):
    owner = make_user(SECOND_UID)
    top = repository(owner)
    shell(owner, top, "cat ~/.gitconfig >>.git/config; chmod -R go= .")
    gate = serve(make_user(0), top, *APPROVE, "--scratch", "build")
    do(gate, "mkdir build; echo 2 >build/x; git log; git branch topic/a")
    do(gate, "echo 3 >>build/x; cp build/x a; git commit -qam second")
    assert shell(owner, top, "git show HEAD:a") == "2\n3\n"
    assert {facts[1] for facts in snapshot(top).values()} == {SECOND_UID}


def test_hooks_settings_and_unchecked_objects_are_never_kept(me):
    top = repository(me)
    gate = serve(me, top, *KEEP)
    before = snapshot(top)
    for code, words in [
        ("mkdir .git/hooks; echo x >.git/hooks/pre-commit; git config a.b c", "never kept"),
        ("git commit -q --allow-empty -m x; git replace old HEAD; git reset -q old", "never kept"),
        ("echo " + "1" * 40 + " >.git/refs/heads/main", "cannot be kept"),
        ("echo 'ref: ../../x' >.git/HEAD", "cannot be kept"),
        ("echo junk >.git/index", "cannot be kept"),
        ("ln -s /etc .git/refs/heads/link", "cannot be kept"),
        ("rm -r .git", "cannot be kept"),
        ("""blob=$(echo x | git hash-object -w --stdin)
            tree=$(printf '100644 blob %s\\t.git\\n' $blob | git mktree)
            git branch bad $(git commit-tree -m x $tree)""", "cannot be kept"),
    ]:
        result = gate.submit(code)
        assert words in " ".join(result["notes"]) and snapshot(top) == before, (code, result)


def test_risky_changes_to_history_wait_for_a_person(me):
    gate = serve(me, repository(me), *KEEP)
    assert gate.submit("git commit -q --allow-empty -m x; git branch -qd old")["changes_status"] \
        == "kept"
    for code, words in [
        ("git reset -q HEAD~", "no longer be on any branch"),
        ("git rebase -q --exec false HEAD~", "unfinished rebase"),
        ("echo x >.envrc; git add .envrc; rm .envrc", "runs by itself"),
        ("echo x >.envrc; git add .; git commit -qm x; git rm -q .envrc", "runs by itself"),
    ]:
        assert words in hold(gate, code)["changes"][0]["warning"], code


def test_the_operators_own_work_is_never_overwritten(me):
    top = repository(me)
    gate = serve(me, top, *APPROVE)
    for theirs in ["git commit -q --allow-empty -m theirs", "echo x >staged; git add staged",
                   "git commit -q --allow-empty -m packed; git gc -q", "git switch -qc other"]:
        held = hold(gate, "echo 2 >a; git commit -qam ours")
        shell(me, top, theirs)
        state = shell(me, top, STATE)
        assert "conflict" in gate.run("keep", held["id"]).stderr, theirs
        assert shell(me, top, STATE) == state
    held = hold(gate, "echo 2 >a; git commit -qam ours")
    shell(me, top, "touch .env; git status; echo 2 | git hash-object -w --stdin; >.git/index.lock")
    assert "index.lock" in gate.run("keep", held["id"]).stderr
    (top / ".git/index.lock").unlink()
    gate.run("keep", held["id"], check=True)
    shell(me, top, "git status; git branch later")
    gate.run("undo", held["id"], check=True)
    assert shell(me, top, "git fsck; git log -1 --format=%s later; cat a").endswith("ours\n1\n")


def test_a_new_repository_gets_its_first_commit(me):
    me.write(".gitconfig", "[user]\nname = Op\nemail = op@example.test\n")
    top = project(me, {"a": "1\n"})
    shell(me, top, "git init -qb main")
    gate = serve(me, top, *APPROVE)
    assert do(gate, "git add a")["changes"][0]["group"] == "git: changes staged"
    do(gate, "git commit -qm first")
    assert shell(me, top, "git status --short; git log --format=%s") == "first\n"


def test_a_filtered_file_is_not_committed_as_it_is(me):
    top = repository(me)
    shell(me, top, "git config filter.crypt.clean rev; echo '*.vault filter=crypt' >.gitattributes")
    gate = serve(me, top, *KEEP)
    gate.submit("echo abc >a.vault; git add a.vault")
    assert shell(me, top, "git cat-file blob :a.vault") == "cba\n"
    for withheld_or_broken in "rev # key", "false":
        shell(me, top, f"git config filter.crypt.clean '{withheld_or_broken}'")
        assert gate.submit("echo x >b.vault; git add b.vault")["exit_code"] != 0


def test_it_is_refused_while_the_real_repository_is_shown(me):
    top = repository(me)
    for shown in ".git", ".git/config":
        refused = me.run("serve", "--git", "--workspace", top, "--show", shown)
        assert refused.returncode != 0 and "--show" in refused.stderr


@pytest.mark.parametrize("change, words", [("git update-index --split-index", "split"),
                                           ("mkdir .git/reftable", "reftable")])
def test_setup_proposes_it_only_where_it_works(me, change, words):
    top = repository(me)
    shell(me, top, change)
    assert words in me.run("setup", "--write", cwd=top, check=True).stdout
    assert not me.serve("--workspace", top).records("started")[0]["settings"].get("git")


def test_setup_makes_no_tracked_file_scratch(me):
    top = repository(me)
    shell(me, top, "mkdir dist t; touch package.json Makefile dist/a.js t/sample.o; git add -A; "
          "printf 'dist\\n**/build/ \\ncoverage/*\\n' >.gitignore")
    assert "Git tracks dist/a.js" in me.run("setup", "--write", cwd=top, check=True).stdout
    gate = me.serve("--workspace", top, *APPROVE)
    held = hold(gate, "mkdir build coverage; echo 1 | tee dist/a.js t/sample.o build/x coverage/x")
    assert [change["path"] for change in held["changes"]] == ["dist/a.js", "t/sample.o"]


@pytest.mark.parametrize("here, theirs", [("project", "old"), ("tree", "main")])
def test_a_branch_that_another_worktree_has_is_left_alone(me, here, theirs):
    shell(me, repository(me), "git worktree add -q ../tree old")
    result = serve(me, me.home / here, *KEEP).submit(
        f"for try in switch 'branch -D' 'branch -f'; do git $try {theirs} || echo refused; done; "
        "git gc -q")
    assert (result["stdout"], result["changes_status"]) == ("refused\n" * 3, "none"), result


def test_changed_settings_reach_the_next_run(me):
    top = repository(me)
    gate = serve(me, top, *APPROVE)
    for name, change in [("Op", ":"), ("Op", ":"), ("Al", "git config --global user.name Al"),
                         ("Bo", "git config user.name Bo"),
                         ("Bo", "git config include.path ~/more"),
                         ("Cy", "git config -f ~/more user.name Cy")]:
        shell(me, top, change)
        assert gate.submit("git config user.name")["stdout"] == f"{name}\n"


def test_tags_and_remote_branches_cost_no_file_each(me):
    top, twin = repository(me), repository(me, "twin")
    for folder in top, twin:
        shell(me, folder, "git tag -am 1 v1; git tag v0; git update-ref refs/remotes/o/a HEAD; "
              "git pack-refs --all; git commit -q --allow-empty -m two; git tag -am 2 v2; "
              "for r in a b c; do git update-ref refs/remotes/o/$r HEAD; done")
    gate = serve(me, top, *APPROVE)
    assert do(gate, "find .git/refs .git/logs/refs -type f ! -path '*/heads/*'")["stdout"] == ""
    for code in ["git describe; git show-ref -d", "git tag -d v2 v0; git branch -dr o/a",
                 "git update-ref refs/remotes/o/b HEAD~"]:
        assert do(gate, code)["stdout"] == shell(me, twin, code)
        state = f"{STATE}; git reflog o/b; find .git/logs -type f | sort"
        assert shell(me, top, state) == shell(me, twin, state), code


def test_the_proposer_hears_why_a_keep_failed(me):
    top = repository(me)
    gate = serve(me, top, *KEEP)
    shell(me, top, ">.git/index.lock")
    proposer = gate.start("submit", "--lang", "sh", "-c", "echo 2 >a; git add a")
    line = proposer.stderr.readline()
    assert "waiting for a person" in line and "a keep failed" in line and "index.lock" in line
    (top / ".git/index.lock").unlink()
    (held,) = gate.list()
    gate.run("keep", held["id"], check=True)
    assert proposer.wait() == 0 and not gate.show(held["id"]).get("message")
