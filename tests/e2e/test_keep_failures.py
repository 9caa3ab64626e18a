"""A keep, a discard or an undo that cannot be done fails alone, and changes nothing."""

import itertools
import sys

import pytest
from faults import KILL_TASK, FaultyGate, build_shim
from harness import DEADLINE, wait_for
from trees import APPROVE, KEEP, hold, project, snapshot, texts

# Carries out each line that it is given, and answers with the value.
APPLICATION = """
import fcntl, mmap, os, sqlite3, sys
for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Application:
    """Another program that works in the project."""

    def __init__(self, user, top):
        self.process = user.spawn([sys.executable, "-c", APPLICATION], cwd=top, stdin=-1)

    def do(self, *expressions):
        for expression in expressions:
            print(expression, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            assert answer, self.process.stderr.read()
        return answer.strip()

    def open_database(self):
        self.do("(db := sqlite3.connect('app.db', isolation_level=None))",
                "db.execute('pragma journal_mode=wal').fetchall()",
                "db.execute('create table if not exists orders(n)')")

    def end(self):
        self.process.communicate("", DEADLINE)


def sql(statement):
    return ("import sqlite3; db = sqlite3.connect('app.db', isolation_level=None); "
            f"print(db.execute({statement!r}).fetchall()); db.close()")


def orders(user, top):
    return user.call([sys.executable, "-c", sql("select n from orders")], cwd=top,
                     check=True).stdout.strip()


def refusal(gate, *words):
    done = gate.run(*words)
    assert done.returncode == 125, done
    return done.stderr


@pytest.mark.parametrize("replaced", [False, True])
def test_a_keep_on_a_moved_workspace_fails_for_good(me, replaced):
    top, away = project(me, {"a": "1"}), me.home / "away"
    gate = me.serve("--workspace", top, *APPROVE)
    id = hold(gate, "echo 2 >new")["id"]
    top.rename(away)
    if replaced:
        me.folder(top)
    assert str(top) in refusal(gate, "keep", id)
    assert gate.show(id)["status"] == "held"
    if replaced:
        top.rmdir()
    away.rename(top)
    gate.close()
    gate.open()
    assert gate.submit("ls")["stdout"] == "a\n"
    assert texts(top) == {"a": "1"} and gate.show(id)["status"] == "held"
    gate.run("keep", id, check=True)
    assert texts(top) == {"a": "1", "new": "2\n"}


def test_the_gate_outlives_a_discard_an_undo_and_a_run_on_a_moved_workspace(me):
    top, away = project(me, {"a": "1"}), me.home / "away"
    gate = me.serve("--workspace", top, *APPROVE)
    kept = hold(gate, "echo 2 >a")["id"]
    gate.run("keep", kept, check=True)
    unwanted = hold(gate, "echo 3 >b")["id"]
    top.rename(away)
    gate.run("discard", unwanted, check=True)
    assert str(top) in refusal(gate, "undo", kept)
    assert gate.submit("ls")["status"] == "error"
    away.rename(top)
    assert gate.submit("cat *")["stdout"] == "2\n"
    gate.close()
    gate.open()
    assert gate.submit("cat *")["stdout"] == "2\n"
    assert [gate.show(id)["changes_status"] for id in (kept, unwanted)] == ["kept", "discarded"]


def test_keeping_a_query_loses_no_commit_of_an_open_database(user):
    top = project(user)
    application = Application(user, top)
    application.open_database()
    application.do("db.execute('insert into orders values (1)')")
    gate = user.serve("--workspace", top, *KEEP)
    result = gate.submit(sql("select count(*) from orders"), lang="python")
    assert (result["stdout"], result["changes_status"]) == ("[(1,)]\n", "conflict")
    assert "app.db" in result["conflicts"]
    assert "another process is using" in refusal(gate, "keep", result["id"], "app.db-wal")
    application.do("db.execute('insert into orders values (2)')")
    assert orders(user, top) == "[(1,), (2,)]"


def test_undo_loses_no_commit_of_an_open_database(user):
    top = project(user)
    user.call([sys.executable, "-c", sql("pragma journal_mode=wal")], cwd=top, check=True)
    gate = user.serve("--workspace", top, *KEEP)
    id = gate.submit(sql("create table orders(n)"), lang="python")["id"]
    application = Application(user, top)
    application.open_database()
    assert "another process is using app.db" in refusal(gate, "undo", id)
    application.do("db.execute('insert into orders values (1)')")
    assert orders(user, top) == "[(1,)]"


@pytest.mark.parametrize("code", ["echo 2 >d/a", "rm d/a", "mv d e", "rm -r d; echo 2 >d"])
@pytest.mark.parametrize("use", [
    "(f := open('d/a', 'a'))",
    "(m := mmap.mmap(fd := os.open('d/a', os.O_RDWR), 0)), os.close(fd)",
    "fcntl.flock(f := open('d/a'), fcntl.LOCK_SH)",
    "fcntl.lockf(f := open('d/a'), fcntl.LOCK_SH)",
], ids=["open", "mapped", "flock", "fcntl"])
def test_a_file_in_use_is_a_conflict_until_it_is_closed(me, use, code):
    top = project(me, {"d/a": "1"})
    before = snapshot(top)
    gate = me.serve("--workspace", top, *APPROVE)
    id = hold(gate, f"{code}; echo 3 >other")["id"]
    application = Application(me, top)
    application.do(use)
    assert "another process is using d/a" in refusal(gate, "keep", id)
    assert snapshot(top) == before
    application.end()
    gate.run("keep", id, check=True)
    assert texts(top).get("d/a") != "1"


def test_a_reader_is_no_conflict(me):
    top = project(me, {"a": "1"})
    Application(me, top).do("(f := open('a'))")
    assert me.serve("--workspace", top, *KEEP).submit("echo 2 >a")["changes_status"] == "kept"


def test_a_keep_that_fails_after_a_conflict_leaves_the_right_file_named(me):
    top = project(me, {"a": "1", "b": "1"})
    gate = me.serve("--workspace", top, *APPROVE)
    id = hold(gate, "echo 2 | tee a b")["id"]
    (top / "a").write_text("theirs")
    assert "changed a," in refusal(gate, "keep", id)
    top.rename(me.home / "away")
    assert "conflict" not in refusal(gate, "keep", id, "b")
    (me.home / "away").rename(top)
    assert gate.show(id)["conflicts"] == ["a"]
    gate.close()
    gate.open()
    assert gate.show(id)["conflicts"] == ["a"]
    gate.run("keep", id, "b", check=True)
    assert texts(top) == {"a": "theirs", "b": "2\n"}


@pytest.fixture
def faulty_gate(me, binary_folder):
    gate = FaultyGate(me, build_shim(binary_folder), me.folder("root"), *APPROVE)
    project(me, {"a": "1", "gone": "1"}, gate.workspace)
    gate.open()
    return gate


@pytest.mark.parametrize("command", ["keep", "undo"])
def test_a_task_that_dies_at_any_write_leaves_all_or_nothing(faulty_gate, command):
    gate, top = faulty_gate, faulty_gate.workspace
    states = {"before": snapshot(top)}
    code = "echo 2 >a; rm gone; mkdir d; echo 3 >d/new"
    id = hold(gate, code)["id"]
    gate.run("keep", id, check=True)
    states["after"] = snapshot(top)
    outcomes = set()
    for call in itertools.count(1):
        if gate.show(id)["changes_status"] == "kept":
            gate.run("undo", id, check=True)
        if gate.show(id)["changes_status"] == "undone":
            id = hold(gate, code)["id"]
        if command == "undo":
            gate.run("keep", id, check=True)
        gate.fail(call, call, KILL_TASK)
        worked = gate.run(command, id).returncode == 0
        if gate.calls < call:
            break
        gate.fail()
        is_kept = worked == (command == "keep")
        assert snapshot(top) == states["after" if is_kept else "before"], gate.failed_call
        assert (gate.show(id)["changes_status"] == "kept") == is_kept, gate.failed_call
        outcomes.add(worked)
    assert outcomes == {False, True}


def test_a_task_that_dies_while_storing_changes_leaves_no_files(faulty_gate):
    gate = faulty_gate
    for call in itertools.count(1):
        gate.fail(call, call, KILL_TASK)
        result = gate.reaches(gate.propose("seq 3000 | tee a; exit 3"), "held", "done", "error")
        assert (result["exit_code"], result["stdout"][-5:]) == (3, "3000\n"), result
        if gate.calls < call:
            break
        assert result["changes_status"] == "refused"
        wait_for(lambda: not [*gate.dir.glob("held/*"), *gate.dir.glob("blobs.new/*")], "tidiness")
    assert call > 5
