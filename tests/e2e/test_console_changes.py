"""The second look: what a run changed, and keeping all, some or none of it."""

from console_scenes import TIDY, open_gate
from terminal import console_opener  # noqa: F401


def run_to_held(gate, code, name="job.sh"):
    id = gate.propose(code, "--name", name)
    gate.run("approve", id, check=True)
    gate.reaches(id, "held")
    return id


def test_an_approved_run_leads_to_its_changes_which_are_kept_and_undone(me, open_console):
    gate, workspace = open_gate(me)
    gate.propose("echo final > notes.md; echo wrote it\n", "--name", "write.sh")
    gate.propose("echo next\n", "--name", "next.sh")
    console = open_console(gate)
    console.decide("a", "1 change held", "- # Sales", "+ final", "wrote it")
    assert "draft" in (workspace / "notes.md").read_text()
    console.decide("a", "Kept 1 change", "echo next")
    assert (workspace / "notes.md").read_text() == "final\n"
    console.decide("u", "The files that write.sh changed")
    console.decide("y", "Undone")
    assert "draft" in (workspace / "notes.md").read_text()
    console.press(".")
    console.sees("Hidden files", ".env")


def test_some_are_kept_after_a_look_into_a_folder_and_at_a_copy(me, open_console):
    gate, workspace = open_gate(me)
    run_to_held(gate, TIDY)
    console = open_console(gate, size=(120, 40))
    console.sees("months/", "12 files", "Header id,month,amount", without="months/01.txt")
    console.press("n", "Enter", "n", "Space")
    console.sees("[-] A months/", "months/01.txt", "(left out)", "+ 01")
    console.decide("w", "Write a copy to:")
    console.press("C-u", "~/", "Enter")
    console.sees("Wrote a copy")
    assert (me.home / "held-01.txt").read_text() == "01\n"
    console.decide("w", "Write a copy to:")
    console.press("C-u", "~/sales/notes.md", "Enter")
    console.sees("File exists")
    console.decide("a", "Changes kept")
    assert len(list((workspace / "months").iterdir())) == 11
    assert not (workspace / "months/01.txt").exists()
    assert "final" in (workspace / "notes.md").read_text()


def test_a_warning_asks_and_nothing_ticked_keeps_nothing(me, open_console):
    gate, workspace = open_gate(me)
    id = run_to_held(gate, "echo 'echo hi' > .bashrc\n")
    console = open_console(gate)
    console.sees("1 warning", "! Warning:")
    console.decide("a", "Keep these too?")
    console.press("n")
    console.decide("t", "0 ticked")
    console.decide("a", "No file is ticked")
    console.decide("r", "Reason to discard:")
    console.decide("Enter", "Changes discarded", "+echo hi")
    assert gate.json("wait", id)["changes_status"] == "discarded"
    assert not (workspace / ".bashrc").exists()


def test_ticks_outlast_a_look_elsewhere_and_a_conflict(me, open_console):
    gate, workspace = open_gate(me)
    run_to_held(gate, "echo theirs > notes.md; echo new > new.txt; echo junk > junk.txt\n")
    gate.propose("echo other\n")
    me.write("sales/notes.md", "mine\n")
    console = open_console(gate)
    console.sees("[x] A junk.txt")
    console.press("Space", "j")
    console.sees("echo other")
    console.press("k")
    console.sees("[ ] A junk.txt")
    console.decide("a", "Conflict: nothing was kept", "[ ] M notes.md", "[x] A new.txt")
    console.decide("a", "Kept 1 change")
    assert (workspace / "notes.md").read_text() == "mine\n"
    assert (workspace / "new.txt").exists() and not (workspace / "junk.txt").exists()


def test_capital_a_keeps_without_a_second_look(me, open_console):
    gate, workspace = open_gate(me)
    gate.propose("echo new > new.txt\n")
    open_console(gate).decide("A", "Changes kept")
    assert (workspace / "new.txt").exists()


def test_a_commit_is_one_row_with_its_message_and_diff(me, open_console):
    me.write(".gitconfig", "[user]\nname = Op\nemail = op@example.test\n")
    top = me.write("project/a", "1\n").parent
    me.call(["sh", "-ec", "git init -qb main; git add a; git commit -qm one"], cwd=top, check=True)
    gate = me.serve("--workspace", top, "--git")
    run_to_held(gate, "echo 2 >> a; git commit -qam 'Count on'\n")
    console = open_console(gate, size=(120, 40))
    screen = console.sees('[x] git: commit "Count on", main moved', "Op <op@", "+2", "Files  1/2")
    assert "0 files" not in screen and "Enter open" not in screen
    console.press("Space")
    console.sees("[ ] git: commit", "(left out)")
    console.decide("a", "Changes kept")
    assert me.call(["git", "status", "-s"], cwd=top).stdout == " M a\n"
