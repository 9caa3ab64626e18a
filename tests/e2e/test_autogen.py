"""The part of the AutoGen executor that does the work. It needs no AutoGen."""

import asyncio
import os
import runpy

import pytest
from harness import CHECKOUT, wait_for

Runner = runpy.run_path(CHECKOUT / "engine/adapters/autogen/signoff_autogen/runner.py")["Runner"]


@pytest.fixture
def me(make_user):
    return make_user(os.getuid())


def run(gate, folder, *blocks, operator=lambda work: None, **options):
    """`operator` acts, in a thread, while the blocks are under way."""
    async def both():
        runner = Runner(gate.user.binary, str(gate.dir), **options)
        work = asyncio.ensure_future(runner.run(blocks, folder))
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(operator, lambda: loop.call_soon_threadsafe(work.cancel))
        return await work

    return asyncio.run(both())


def first_id(gate):
    return wait_for(gate.list, "a proposal")[0]["id"]


def test_blocks_share_the_folder_and_stop_at_a_failure(me):
    folder = me.write("work/old.txt", "old").parent
    os.utime(folder / "old.txt", (1, 1))
    outcome = run(me.serve("--approve", "all", "--changes", "keep"), folder,
                  ("# filename: helper.py\nVALUE = open('old.txt').read()", "Python"),
                  ("import helper; print(helper.VALUE)", "py"),
                  ("mv old.txt new.txt; echo failed >&2; exit 4", "shell"),
                  ("echo never", "sh"))
    assert (outcome.exit_code, outcome.output) == (4, "old\nfailed\n")
    assert outcome.saved[0] == folder / "helper.py" and len(outcome.saved) == 3
    assert (folder / "new.txt").read_text() == "old" and not (folder / "old.txt").exists()


def test_names_and_limits(me):
    gate = me.serve("--approve", "all")
    folder = me.write("work/mine.py", "mine").parent
    outside = run(gate, folder, ("# filename: ../a.py\n", "python"))
    assert (outside.exit_code, outside.output) == (1, "Filename is not in the workspace")
    assert "not saved" in run(gate, folder, ("# filename: mine.py\npass", "python")).output
    assert (folder / "mine.py").read_text() == "mine"
    slow = run(gate, folder, ("sleep 60", "sh"), timeout=0.1)
    assert slow.exit_code == 124 and "Timeout" in slow.output
    assert "unknown language" in run(gate, folder, ("x", "cobol")).output
    gate.close()
    assert "Nothing ran" in run(gate, folder, (":", "sh")).output


def test_a_workspace_changes_only_through_the_gate(me):
    folder = me.write("project/work/a.txt", "seen").parent
    gate = me.serve("--approve", "all", "--changes", "discard", "--workspace", folder.parent)
    outcome = run(gate, folder, ("# filename: b.sh\ncat a.txt; rm a.txt", "sh"))
    assert outcome.output.startswith("seen") and "discarded" in outcome.output
    assert os.listdir(folder) == ["a.txt"]
    assert "outside the workspace" in run(gate, me.folder("other"), (":", "sh")).output


def test_a_rejection_says_that_nothing_ran_and_saves_nothing(me):
    gate = me.serve()
    outcome = run(gate, me.folder("work"), ("# filename: a.py\nprint(1)", "python"),
                  operator=lambda _: gate.run("reject", first_id(gate), "-m", "no need"))
    assert outcome.exit_code == 126 and "did not run" in outcome.output
    assert "no need" in outcome.output and os.listdir(me.home / "work") == []


def test_cancelling_withdraws(me):
    gate = me.serve()
    with pytest.raises(asyncio.CancelledError):
        run(gate, me.folder("work"), (":", "sh"),
            operator=lambda cancel: first_id(gate) and cancel())
    gate.reaches(first_id(gate), "withdrawn")


def test_a_revision_replaces_the_saved_script(me):
    outcome = run(me.serve("--approve", "all"), me.folder("work"),
                  *((f"# filename: lib/a.py\nprint({n})", "python") for n in (1, 2)),
                  *((f"# filename: b.py\nprint({n})", "python") for n in (3, 4)),
                  ("import b, lib.a", "python"))
    assert (outcome.exit_code, outcome.output) == (0, "1\n2\n3\n4\n4\n2\n")


def test_edits_made_while_a_block_waits_are_kept(me):
    gate = me.serve("--changes", "keep")
    for name in "edited", "deleted":
        folder = me.write(f"work/{name}", "old").parent

    def operator(_):
        id = first_id(gate)
        for name in "edited", "deleted":
            os.utime(me.write(f"work/{name}", "mine"), (1, 1))
        gate.run("approve", id, check=True)

    outcome = run(gate, folder, ("printf script > edited; rm deleted", "sh"), operator=operator)
    assert [(folder / name).read_text() for name in ("edited", "deleted", "edited.signoff")] == [
        "mine", "mine", "script"]
    assert "edited.signoff" in outcome.output and "was not deleted" in outcome.output


def test_a_saved_script_that_was_edited_is_not_replaced(me):
    gate, folder = me.serve("--approve", "all"), me.folder("work")
    runner = Runner(me.binary, str(gate.dir))
    asyncio.run(runner.run([("# filename: a.py\nprint(1)", "python")], folder))
    me.write("work/a.py", "mine")
    outcome = asyncio.run(runner.run([("# filename: a.py\nprint(2)", "python")], folder))
    assert "not saved" in outcome.output and (folder / "a.py").read_text() == "mine"
