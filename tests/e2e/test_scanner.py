"""The gate's scanner is a confined process, and its loss costs one proposal at most."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import wait_for

FLAGGED = "echo a >../b"


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def scanners_of(gate):
    pid = gate.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children if is_scanner(child)]


def is_scanner(pid):
    try:
        return status_of(pid)["Name"] == "signoff-scanner"
    except (FileNotFoundError, ProcessLookupError):
        return False


def signal_scanner(gate, number, state):
    (pid,) = scanners_of(gate)
    os.kill(pid, number)
    wait_for(lambda: status_of(pid)["State"][0] == state, "the signal to arrive")
    return pid


def is_scanning(gate, code):
    """The engine keeps the script in a file in memory for as long as it waits for the flags."""
    for link in Path(f"/proc/{gate.process.pid}/fd").iterdir():
        try:
            if "memfd:" in os.readlink(link) and link.read_bytes() == code.encode():
                return True
        except FileNotFoundError:
            pass
    return False


def assert_scans(gate, code=FLAGGED):
    assert gate.submit(code)["status"] != "error"
    flags = gate.records("proposed")[-1]["flags"]
    assert [flag["rule"] for flag in flags] == ["any.path-escape.parent"]


@pytest.fixture
def gate(me):
    return me.serve("--approve", "all")


def test_the_scanner_is_confined(gate):
    (pid,) = scanners_of(gate)
    status, engine = status_of(pid), status_of(gate.process.pid)
    assert status["NoNewPrivs"] == "1"
    assert int(status["Seccomp_filters"]) == int(engine["Seccomp_filters"]) + 1
    if os.getuid() == 0:
        held = [os.readlink(link) for link in sorted(Path(f"/proc/{pid}/fd").iterdir())]
        assert held[0].startswith("socket:") and held[1:] == ["/dev/null", "/dev/null"]
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""


def test_a_scanner_that_died_while_idle_costs_no_proposal(gate):
    dead = signal_scanner(gate, signal.SIGKILL, "Z")
    assert_scans(gate)
    assert len(scanners_of(gate)) == 1 and dead not in scanners_of(gate)


@pytest.mark.parametrize("killed, cause", [(True, "the scanner died (signal 9)"),
                                           (False, "the scanner did not answer in time")])
def test_a_scanner_that_dies_or_hangs_costs_one_proposal(gate, killed, cause):
    pid = signal_scanner(gate, signal.SIGSTOP, "T")
    client = gate.start("submit", "--json", "--lang", "sh", "-c", FLAGGED)
    if killed:
        wait_for(lambda: is_scanning(gate, FLAGGED), "the scan to begin")
        os.kill(pid, signal.SIGKILL)
    result = json.loads(client.stdout.read())
    assert result["status"] == "error" and cause in result["message"], result
    assert not gate.records("proposed") and not scanners_of(gate)
    assert_scans(gate)


def test_a_large_script_has_a_scanner_of_its_own(gate):
    pid = signal_scanner(gate, signal.SIGSTOP, "T")
    assert_scans(gate, "# padding\n" * 10000 + FLAGGED)
    assert scanners_of(gate) == [pid]


def test_a_fresh_scanner_has_the_rules_that_the_gate_started_with(me):
    rule = {"id": "team.a", "category": "network", "severity": "low", "message": "m",
            "contexts": "command", "pattern": "true "}
    pack = me.write("team.json", json.dumps({"rules": [rule]}))
    gate = me.serve("--rules", pack)
    pack.write_text("{")
    signal_scanner(gate, signal.SIGKILL, "Z")
    gate.propose("true")
    (proposed,) = gate.records("proposed")
    assert [flag["rule"] for flag in proposed["flags"]] == ["team.a"]
    assert proposed["rules"] == gate.records("started")[0]["rules"]


def test_the_scanner_dies_with_the_engine(gate):
    pid = signal_scanner(gate, signal.SIGSTOP, "T")
    gate.kill()
    wait_for(lambda: not is_scanner(pid) or status_of(pid)["State"][0] == "Z", "its end")


def test_the_scanner_guesses_the_language(gate):
    gate.run("submit", "-c", "import os\nprint(os.sep)", check=True)
    (proposed,) = gate.records("proposed")
    assert [proposed[key] for key in ("language", "guessed", "name")] == [
        "python", True, "script.py"]
