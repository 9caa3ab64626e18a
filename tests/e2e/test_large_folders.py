"""What is too large to copy into a draft, and is shown through an overlay."""

import os
import random
import signal
import subprocess

import pytest
from drafts import LATER, command, only_gathered, output, serve
from harness import wait_for
from trees import hold, kinds, project, snapshot, texts

LIMIT = ("--copy-limit", "1M")
KEEP = (*LIMIT, "--changes", "keep")
IN_SESSION = ("--session", "s")
LARGE = "0123456789abcde\n" * (1 << 17)
CANARY = "canary-5d1e"


def large_project(user, more=()):
    return project(user, {"main.c": "1", "data/large": LARGE, "data/a": "a", "data/sub/b": "b",
                          **dict(more)})


def copied(gate):
    """The names of the large files that any draft has a copy of."""
    return sorted(path.name for path in gate.dir.glob("drafts/**/*")
                  if path.is_file() and path.stat().st_size >= len(LARGE))


def mounted(gate, top):
    table = output(gate, "cat /proc/self/mountinfo").splitlines()
    points = {line.split()[4] for line in table if " - overlay " in line}
    return sorted(os.path.relpath(point, top) for point in points if point.startswith(f"{top}/"))


def test_it_is_usable_and_costs_no_copy(user):
    top = large_project(user, {"data/.env": CANARY, "data/sub/id_rsa": CANARY})
    gate = serve(user, top, *KEEP)
    assert output(gate, "wc -c <data/large; find data -type f | sort; cat data/sub/b") == (
        f"{len(LARGE)}\ndata/a\ndata/large\ndata/sub/b\nb")
    assert mounted(gate, top) == ["data"]
    result = command(gate, "echo more >>data/a; rm -r data/sub/b; mkdir data/new; "
                           "echo c >data/new/c; mv main.c data/")
    assert kinds(result) == {"data/a": "modified", "data/sub/b": "deleted", "data/new": "added",
                             "data/new/c": "added", "data/main.c": "renamed"}
    assert texts(top) == {"data/large": LARGE, "data/a": "amore\n", "data/new/c": "c\n",
                          "data/main.c": "1", "data/.env": CANARY, "data/sub/id_rsa": CANARY}
    assert command(gate, "cat data/large >/dev/null")["changes"] == []
    assert copied(gate) == []


def test_a_small_workspace_is_copied(me):
    top = large_project(me)
    gate = serve(me, top)
    assert mounted(gate, top) == [] and copied(gate) == ["large"]


def test_only_the_large_part_of_a_package_is_mounted_and_it_cannot_be_carried_off(user):
    top = project(user, {"app/src/main.rs": "1", "app/target/x": LARGE, "app/target/y": "y"})
    gate = serve(user, top, *KEEP)
    assert mounted(gate, top) == ["app/target"]
    result = command(gate, "mv app moved")
    assert "busy" in result["stderr"] and result["changes"] == []
    output(gate, "python3 -c 'import os; os.rename(\"app/src\", \"src\")'; ! ls /run/pins")
    assert sorted(texts(top)) == ["app/target/x", "app/target/y", "src/main.rs"]


@pytest.mark.parametrize("background", ["", "sleep 600 >/dev/null 2>&1 &"])
def test_edits_in_the_workspace_reach_the_next_command(user, background):
    top = large_project(user)
    gate = serve(user, top, *KEEP)
    assert output(gate, f"cat data/a data/sub/b; test ! -e data/later; {background}") == "ab"
    user.call(["sh", "-ec", "printf A >new; mv new a; printf L >later; rm -r sub; mkdir sub; "
                            "printf C >sub/c"], cwd=top / "data", check=True)
    result = command(gate, "cat data/a data/later data/sub/*")
    assert (result["stdout"], result["changes"]) == ("ALC", [])
    user.call(["mv", "data", "renamed"], cwd=top, check=True)
    assert output(gate, "ls; cat renamed/a") == "main.c\nrenamed\nA"
    assert copied(gate) == []


def test_a_folder_that_comes_later_is_not_copied(me):
    top = project(me, {"main.c": "1"})
    gate = serve(me, top, *KEEP)
    output(gate, "sleep 600 >/dev/null 2>&1 &")
    me.write(top / "data/large", LARGE)
    assert output(gate, "wc -c <data/large") == f"{len(LARGE)}\n"
    assert copied(gate) == []


def test_a_discard_brings_it_back_without_a_copy(user):
    top = large_project(user)
    gate = serve(user, top, *LIMIT)
    before = output(gate, "find . -type f | sort | xargs cksum")
    for code in "rm -rf data/*", "echo x >>data/large; echo y >data/a; mv data/sub data/other":
        gate.run("discard", hold(gate, code, *IN_SESSION)["id"], check=True)
        assert output(gate, "find . -type f | sort | xargs cksum") == before
        assert copied(gate) == []


@pytest.mark.parametrize("first, second", [
    ("rm data/a", "echo 2 >data/a"), ("echo 1 >data/sub/b", "rm -r data/sub"),
    ("rm data/sub/b; echo 1 >data/sub/c", "rm -r data/sub; echo 2 >data/sub")])
def test_a_discard_goes_back_to_changes_that_still_wait(me, first, second):
    top = large_project(me)
    gate = serve(me, top, *LIMIT)
    earlier = hold(gate, f"{first}; {LISTING}", *IN_SESSION)
    gate.run("discard", hold(gate, second, *IN_SESSION)["id"], check=True)
    result = attempt(gate, LISTING)
    assert (result["stdout"], result["changes"]) == (earlier["stdout"], [])
    gate.run("keep", earlier["id"], check=True)
    assert me.call(["sh", "-c", LISTING], cwd=top).stdout == earlier["stdout"]


def test_a_higher_limit_has_it_copied(me):
    top = large_project(me)
    gate = serve(me, top, *LIMIT, *LATER)
    output(gate, "rm data/a; echo 2 >data/sub/b")
    gate.close()
    gate.options = [*gate.options, "--copy-limit", "1G"]
    gate.open()
    assert output(gate, "ls data; cat data/sub/b") == "large\nsub\n2\n"
    assert mounted(gate, top) == [] and copied(gate) == ["large"]
    assert kinds(gate.show(only_gathered(gate))) == {"data/a": "deleted", "data/sub/b": "modified"}


def test_what_was_deleted_stays_so_when_a_folder_grows_large(me):
    top = project(me, {"data/a": "a", "data/b": "b"})
    gate = serve(me, top, *LIMIT, *LATER)
    output(gate, "rm data/a; echo 2 >data/b")
    me.write(top / "data/large", LARGE)
    assert output(gate, "ls data; cat data/b") == "b\nlarge\n2\n"
    assert mounted(gate, top) == ["data"] and copied(gate) == []
    assert kinds(gate.show(only_gathered(gate))) == {"data/a": "deleted", "data/b": "modified"}


def test_removing_it_fails_clearly_and_then_works(user):
    top = project(user, {"build/large": LARGE, "build/sub/o": "o"})
    gate = serve(user, top, *KEEP, "--scratch", "build")
    result = command(gate, "rm -rf build")
    assert "busy" in result["stderr"] and "repeat what failed" in " ".join(result["notes"])
    assert output(gate, "rm -rf build; mkdir build; ls build") == ""
    assert sorted(texts(top)) == ["build/large", "build/sub/o"]
    gate.run("reset", check=True)
    assert output(gate, "cat build/sub/o; wc -c <build/large") == f"o{len(LARGE)}\n"
    assert copied(gate) == []


def test_a_single_file_is_copied_only_once_it_is_written(user):
    top = project(user, {"model.bin": LARGE, "main.c": "1", ".env": CANARY})
    gate = serve(user, top, *KEEP)
    assert output(gate, "ls -A; wc -c <model.bin") == f"main.c\nmodel.bin\n{len(LARGE)}\n"
    user.call(["sh", "-ec", "cat model.bin main.c >new; mv new model.bin"], cwd=top, check=True)
    assert output(gate, "tail -c 2 model.bin") == "\n1"
    assert copied(gate) == []
    assert kinds(command(gate, "printf 2 >>model.bin")) == {"model.bin": "modified"}
    assert (top / "model.bin").read_text() == LARGE + "12"
    assert kinds(command(gate, "rm model.bin")) == {"model.bin": "deleted"}


def test_a_copy_up_of_a_stale_file_is_a_conflict(me):
    top = large_project(me)
    gate = serve(me, top, *LIMIT)
    id = gate.propose("cat data/a; touch /tmp/read; until [ -e go ]; do sleep 0.01; done; "
                      "echo script >>data/a", *IN_SESSION)
    wait_for(lambda: list(gate.dir.glob("sessions/*/tmp/read")), "the read")
    me.call(["sh", "-ec", "echo mine >data/new; mv data/new data/a; touch go"], cwd=top, check=True)
    gate.reaches(id, "held")
    assert "conflict" in gate.run("keep", id).stderr
    assert (top / "data/a").read_text() == "mine\n"


def test_a_new_secret_is_hidden_from_an_idle_session_at_no_cost(user):
    top = large_project(user)
    gate = serve(user, top, *LIMIT, *LATER)
    output(gate, "echo work >data/work; echo cache >/tmp/cache")
    gate.run("sessions", check=True)
    user.write(top / "data/sub/.env", CANARY)
    assert output(gate, "ls -A data/sub; cat data/work /tmp/cache") == "b\nwork\ncache\n"


def test_a_new_secret_elsewhere_stops_nothing(me):
    top = large_project(me)
    gate = serve(me, top, *KEEP)
    output(gate, "sleep 600 >/dev/null 2>&1 &")
    me.write(top / ".env", CANARY)
    assert output(gate, "test ! -e .env; pgrep -c sleep") == "1\n"


def assert_no_trace(gate):
    pattern = f"{CANARY[:-1]}[{CANARY[-1]}]"
    assert output(gate, f"grep -rs '{pattern}' . /tmp ~ || true; pgrep sleep || true") == ""
    wait_for(lambda: not subprocess.run(["grep", "-rls", CANARY, gate.dir],
                                        capture_output=True).stdout,
             "the state folder to be rid of it")


SPREAD = ("until [ -e /tmp/go ]; do sleep 0.01; done; "
          "tee leak data/leak /tmp/leak ~/leak <data/.env; sleep 600")


def with_the_gate_paused(gate, user, top):
    """So that the script surely has the secret before anybody can stop it."""
    (ready,) = wait_for(lambda: list(gate.dir.glob("sessions/*/tmp/ready")), "the script")
    leak = ready.parent.parent / "home/leak"
    gate.process.send_signal(signal.SIGSTOP)
    try:
        user.write(top / "data/.env", CANARY)
        ready.with_name("go").touch()
        wait_for(lambda: leak.exists() and leak.read_text() == CANARY, "the leak")
    finally:
        gate.process.send_signal(signal.SIGCONT)


def test_a_command_that_could_read_a_new_secret_is_stopped(user):
    top = large_project(user)
    gate = serve(user, top, *LIMIT, *LATER)
    output(gate, "echo earlier >work; sleep 0.05")
    id = gate.propose(f"touch /tmp/ready; {SPREAD}", *IN_SESSION)
    with_the_gate_paused(gate, user, top)
    result = gate.json("wait", id)
    assert (result["stop_reason"], result["stdout"]) == ("cancelled", "")
    assert_no_trace(gate)
    assert kinds(gate.show(only_gathered(gate))) == {"work": "added"}


def test_output_comes_live_but_never_with_a_new_secret(me):
    top = large_project(me)
    gate = serve(me, top, *KEEP)
    client = gate.start("submit", *IN_SESSION, "--lang", "sh", "-c",
                        f"touch /tmp/ready; echo first; {SPREAD}")
    assert client.stdout.readline() == "first\n"
    with_the_gate_paused(gate, me, top)
    out, err = client.communicate()
    assert out == "" and "secret" in err and CANARY not in err


def test_a_background_process_that_could_read_it_is_stopped(user):
    top = large_project(user)
    gate = serve(user, top, *KEEP)
    output(gate, f"(touch /tmp/ready; {SPREAD}) &")
    with_the_gate_paused(gate, user, top)
    result = command(gate, "ls")
    assert "A secret, data/.env, appeared" in " ".join(result["notes"])
    assert (result["stdout"], result["changes"]) == ("data\nmain.c\n", [])
    assert_no_trace(gate)


def test_a_run_with_no_session_gets_it_too(user):
    top = large_project(user, {"build/large": LARGE})
    gate = serve(user, top, *KEEP, "--scratch", "build")
    assert kinds(gate.submit("cat data/a >build/out; echo x >data/a")) == {"data/a": "modified"}
    assert gate.submit("cat build/out data/a")["stdout"] == "ax\n"
    assert copied(gate) == []


GIT = "git -c user.name=A -c user.email=a@example.com"


def large_repository(user):
    top = large_project(user)
    user.call(["sh", "-ec", f"git init -q; git add .; {GIT} commit -qm first"], cwd=top, check=True)
    return top


def test_git_works_on_tracked_files_in_it(user):
    top = large_repository(user)
    gate = serve(user, top, *KEEP, "--git")
    assert mounted(gate, top) == ["data"] and output(gate, "git status --short") == ""
    output(gate, f"echo 2 >data/a; git rm -q data/sub/b; {GIT} commit -qam second")
    assert user.call(["git", "status", "--short"], cwd=top).stdout == ""
    user.call(["git", "reset", "-q", "--hard", "HEAD~"], cwd=top, check=True)
    assert output(gate, "git status --short; git log --format=%s; cat data/a data/sub/b") == (
        "first\nab")


def test_a_new_secret_does_not_live_on_in_git(user):
    top = large_repository(user)
    gate = serve(user, top, *KEEP, "--git")
    stash = f"cp data/.env x; git add x; {GIT} commit -qm leak; cp x .git/leak; tee leak"
    id = gate.propose(f"touch /tmp/ready; {SPREAD.replace('tee leak', stash)}", *IN_SESSION)
    with_the_gate_paused(gate, user, top)
    assert gate.json("wait", id)["changes"] == []
    assert_no_trace(gate)
    objects = "git cat-file --batch-all-objects --batch"
    assert output(gate, f"{objects} | grep -ac canary || true") == "0\n"
    assert output(gate, "git fsck 2>&1; git status --short; git log --format=%s") == "first\n"


def random_edit(chance, tag):
    """A command that means the same wherever it runs, and may fail."""
    path = "/".join(["data", *chance.choices("pq", k=chance.randint(1, 3))])
    other = "/".join(["data", *chance.choices("pq", k=chance.randint(1, 2))])
    return chance.choice([
        f"echo {tag} >>{path}", f"echo {tag} >data/t; mv -T data/t {path}; rm -f data/t",
        f"rm -rf {path}", f"mkdir -p {path}", f"mkdir -p {path}; echo {tag} >{path}/p",
        f"rm -rf {path}; mkdir {path}; echo {tag} >{path}/q",
        f"[ -e {other} ] || mv {path} {other}", f"chmod 700 {path}"])


def attempt(gate, code):
    return gate.reaches(gate.propose(code, *IN_SESSION), "held", "done")


LISTING = ("find data -printf '%p %y %m\\n' | sort; find data -type f -size -9 | sort | "
           "xargs -r grep -H .")


@pytest.mark.parametrize("seed", range(3))
def test_random_work_matches_a_plain_folder(user, seed):
    chance = random.Random(seed)
    files = {"data/large": LARGE, "data/p/p/p": "1\n", "data/p/q": "2\n", "data/q/p": "3\n"}
    top, model = project(user, files), project(user, files, "model")
    gate = serve(user, top, *LIMIT)
    if seed % 2:
        output(gate, "sleep 600 >/dev/null 2>&1 &")
    for step in range(25):
        code = "; ".join(random_edit(chance, f"{step}.{i}") for i in range(3)) + "; true"
        fate = chance.choice(["mine", "keep", "keep", "discard", "undo", "restart"])
        if fate in ("mine", "keep", "restart"):
            user.call(["sh", "-c", code], cwd=model)
        if fate == "mine":
            user.call(["sh", "-c", code], cwd=top)
        elif (shown := attempt(gate, code))["status"] == "held":
            if fate == "restart":
                gate.kill()
                gate.open()
            gate.run("discard" if fate == "discard" else "keep", shown["id"], check=True)
            if fate == "undo":
                gate.run("undo", shown["id"], check=True)
        result = attempt(gate, LISTING)
        expected = user.call(["sh", "-c", LISTING], cwd=model).stdout
        assert (result["changes"], result["stdout"]) == ([], expected), (step, fate, code)
        assert snapshot(top) == snapshot(model), (step, fate, code)
    assert copied(gate) == []
