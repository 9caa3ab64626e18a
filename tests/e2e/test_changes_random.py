"""Random work, kept, equals the same work done directly. SIGNOFF_TEST_SEEDS asks for more."""

import os
from pathlib import Path

import pytest
from test_run_folder import PYTHON, WITHOUT_XATTRS
from trees import APPROVE, hold, project, snapshot

WORK = (Path(__file__).parent / "random_work.py").read_text()
SEEDS = int(os.environ.get("SIGNOFF_TEST_SEEDS", 3))


def work_directly(user, top, seed, count):
    user.call([PYTHON, "-", seed, count], input=WORK, cwd=top, check=True)


@pytest.mark.parametrize("wrapper", [(), WITHOUT_XATTRS], ids=["overlay", "copy"])
def test_keep_undo_and_discard(user, wrapper):
    top, twin = project(user), project(user, name="twin")
    for folder in top, twin:
        work_directly(user, folder, 0, 60)
    gate = user.serve("--workspace", top, *APPROVE, wrapper=wrapper)
    for turn in range(1, SEEDS + 1):
        seed = 4 * turn + 2 * bool(wrapper) + bool(user.uid)
        original = snapshot(top, times=True)
        work_directly(user, twin, seed, 30)
        for ending in "discard", "undo", "keep":
            held = hold(gate, WORK, "--", seed, 30, lang="python", cwd=top)
            assert held["exit_code"] == 0, held["stderr"]
            if ending != "discard":
                gate.run("keep", held["id"], check=True)
                assert snapshot(top, times=True) == snapshot(twin, times=True), seed
            if ending != "keep":
                gate.run(ending, held["id"], check=True)
                assert snapshot(top, times=True) == original, seed
