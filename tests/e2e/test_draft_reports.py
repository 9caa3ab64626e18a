"""What people and proposers are told about a session's draft."""

from drafts import LATER, command, only_gathered, output, serve
from trees import project, texts


def test_a_disk_without_a_limit_is_not_shown_as_none(me):
    top = project(me)
    for options, words in [((), "disk until nearly full,"), (("--disk", "2G"), "disk 2G,")]:
        gate = serve(me, top, *options)
        assert words in gate.run("show", command(gate, ":")["id"], check=True).stdout


def test_a_discarded_move_names_what_came_back(me):
    top = project(me, {"a": "1\n", "b": "22\n"})
    gate = serve(me, top, "--scratch", "dist", *LATER)
    command(gate, "mkdir dist; mv a dist; mv b c")
    gate.run("discard", only_gathered(gate), check=True)
    after = command(gate, "echo * dist/*")
    assert after["stdout"] == "a b dist dist/a\n"
    (note,) = after["notes"]
    assert sorted(note.split(": ")[1].rstrip(".").split(", ")) == ["a", "b", "c"]


def test_a_fetch_that_fails_says_so(me):
    top = project(me)
    gate = serve(me, top, "--scratch", "dist", *LATER)
    output(gate, "mkdir dist; echo 1 >dist/app; echo 2 >a; echo 3 >b")
    id = only_gathered(gate)
    assert gate.run("keep", id, "a", "dist", "--digest", "0" * 64).returncode and texts(top) == {}
    both = gate.run("keep", id, "typo", "dist/typo").stderr
    assert "did not change typo" in both and "nothing was fetched" in both
    for paths in ["dist/typo"], ["a", "dist/typo"]:
        done = gate.run("keep", id, *paths)
        assert done.returncode != 0 and "nothing was fetched: dist/typo" in done.stderr
    gate.run("keep", only_gathered(gate), "b", "dist", check=True)
    assert texts(top) == {"a": "2\n", "b": "3\n", "dist/app": "1\n"}


def test_fetched_code_is_still_unseen(me):
    gate = serve(me, project(me), "--scratch", "dist", *LATER)
    output(gate, "mkdir dist; echo 'echo 1' >dist/a.sh; echo 'echo 2' >b.sh")
    gate.run("show", id := only_gathered(gate), check=True)
    gate.run("keep", id, "b.sh", "dist", check=True)
    assert [name for name in ("b.sh", "dist/a.sh")
            if "unseen-file" in gate.run("show", command(gate, f"sh {name}")["id"]).stdout] == [
        "dist/a.sh"]
