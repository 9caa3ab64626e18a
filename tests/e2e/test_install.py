"""What `make install` ships, shell completion, and the demo."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import CHECKOUT
from terminal import console_opener  # noqa: F401


def test_an_installation_is_whole_and_works_without_the_checkout(me):
    build = Path(os.environ.get("SIGNOFF_BINARY", CHECKOUT / "build/signoff")).parent
    build = os.path.relpath(build, CHECKOUT)
    stage = me.base / "stage"

    def make(target):
        subprocess.run(["make", "-s", "-C", CHECKOUT, "-o", f"{build}/signoff", f"BUILD={build}",
                        "PREFIX=/opt/tools", f"DESTDIR={stage}", target], check=True, umask=0o022,
                       env={"PATH": os.environ["PATH"]})

    make("install")
    prefix = stage / "opt/tools"
    page = (prefix / "share/man/man1/signoff.1").read_text()
    assert ".SS signoff log verify" in page and ".B \\-\\-workspace DIR" in page
    for path in ("lib/systemd/user/signoff.service", "share/signoff/signoff.apparmor"):
        assert "/opt/tools/bin/signoff" in (prefix / path).read_text()
    me.binary = str(prefix / "bin/signoff")
    assert me.serve("--approve", "all").submit("echo installed")["stdout"] == "installed\n"
    script = (f". {prefix}/share/bash-completion/completions/signoff; COMP_WORDS=(signoff lo); "
              'COMP_CWORD=1; _signoff signoff; echo "${COMPREPLY[@]}"')
    assert me.call(["bash", "-c", script]).stdout == "log\n"
    make("uninstall")
    assert [path for path in stage.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("words, offers", [
    (["sh"], ["show"]),
    (["log", "ve"], ["verify"]),
    (["--dir", "x", "log", "ve"], ["verify"]),
    (["serve", "--appr"], ["--approve"]),
    (["--approve", ""], ["ask", "unflagged", "all"]),
    (["hook", "c"], ["claude", "codex"]),
    (["--workspace", ""], []),
])
def test_completion(me, words, offers):
    done = me.run("complete", "--", *words)
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == offers


def test_completion_offers_the_ids_that_wait(me):
    gate = me.serve()
    id = gate.propose("true", "--name", "job\x1b.sh")
    assert gate.run("complete", "--", "approve", "").stdout == f"{id}\tjob^[.sh\n"


def test_the_demo_lets_you_approve_reject_and_edit(user, open_console):
    console = open_console(user, "demo", size=(100, 30), env={"EDITOR": "sed -i s/8.2f/9.1f/"})
    console.sees("3 waiting")
    console.decide("a", "added totals.csv", "north,640.50")
    console.decide("a", "HIGH network", "HIGH secrets")
    console.decide("r", "Reason to reject:")
    console.type("no keys")
    console.decide("Enter", "revision 2", '"refunded"')
    console.decide("e", "still needs approval")
    console.decide("a", "modified totals.csv", "518.0")
    console.decide("a", "0 waiting", "Changes kept by")
    console.press("q")
    assert console.exit_status() == 0
    (command,) = (line for line in console.screen("-J", "-S", "-").split("\n") if " log " in line)
    log = user.call(["sh", "-c", command], check=True).stdout
    assert [log.count(f" {event} ") for event in ("approved", "rejected", "edited")] == [2, 1, 1]
    assert "north,518.00" in (user.home / ".cache/signoff/demo/totals.csv").read_text()
