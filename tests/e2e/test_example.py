"""docs/example, with the operator's part played as docs/agents.md tells it."""

import shutil
import sys

from harness import CHECKOUT, DEADLINE, wait_for

TOTALS = "region,orders,total\nnorth,2,184.50\nsouth,3,300.00\nwest,1,310.10\n"


def next_pending(gate):
    return wait_for(lambda: [row["id"] for row in gate.list() if row["status"] == "pending"])[0]


def test_rejected_revised_approved(me):
    example = shutil.copytree(CHECKOUT / "docs" / "example", me.home / "example")
    gate = me.serve()
    agent = me.spawn([sys.executable, example / "agent.py", "out"],
                     env={"SIGNOFF_DIR": str(gate.dir)})
    gate.run("reject", next_pending(gate), "-m", "Refunded orders do not count", check=True)
    revision = next_pending(gate)
    gate.run("approve", revision, check=True)
    gate.reaches(revision, "held")
    gate.run("keep", revision, check=True)
    out, err = agent.communicate(timeout=DEADLINE)
    assert agent.returncode == 0, err
    assert "Refunded orders do not count" in out
    assert (me.home / "out" / "totals.csv").read_text() == TOTALS
