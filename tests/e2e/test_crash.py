"""Kills the engine under load, and fails each of its writes. `make test-crash` runs it in full."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import threading
import time

import pytest
from crashes import Trial, Witness, adopting_orphans
from faults import FAILURES, FOREVER, FaultyGate, build_shim
from harness import DEADLINE, assert_no_sanitizer_report, wait_for

FULL = bool(os.environ.get("SIGNOFF_CRASH_FULL"))
KILLS_PER_GATE = 10 if FULL else 4
GATES = 50 if FULL else 2
# The quick version fails one call in this many, a different one for each kind of failure.
STRIDE = 1 if FULL else 29


@pytest.fixture(scope="module")
def shim(binary_folder):
    return build_shim(binary_folder)


@pytest.fixture
def new_trial(me, shim):
    numbers = itertools.count()

    @contextlib.contextmanager
    def new(*options):
        root = me.folder(f"trial-{next(numbers)}")
        with contextlib.closing(Witness(me, f"{root.name}-witness")) as witness:
            gate = FaultyGate(me, shim, root, "--expose", witness.folder, "--jobs", 8, *options)
            yield Trial(gate, witness)
            gate.close()

    with adopting_orphans():
        yield new


def keep_proposing(trial, name, seeded, over):
    waiting = []
    for number in itertools.count():
        if over.is_set():
            return waiting
        id = f"{name}-{number}"
        kind = seeded.choice(["quick", "quick", "large", "files", "files", "slow"])
        if seeded.random() < 0.3:
            waiting.append((id, trial.start(id, kind)))
        else:
            trial.propose(id, kind)


def keep_deciding(trial, seeded, over):
    choices = {("proposed", "pending"): ["approve"] * 6 + ["reject", "withdraw"],
               ("finished", "held"): ["keep", "keep", "discard"], ("kept", "done"): ["undo"]}
    while not over.is_set():
        ready = [(id, commands) for id, (*_, last) in trial.stories().items()
                 if (commands := choices.get((last["event"], last["status"])))]
        for id, commands in seeded.sample(ready, min(len(ready), 3)):
            trial.order(seeded.choice(commands), id)
        over.wait(0 if ready else 0.005)


def kill_under_load(trial, name, seeded):
    """Returns the proposers that were left waiting."""
    over = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            work = [pool.submit(keep_proposing, trial, f"{name}{who}",
                                random.Random(seeded.random()), over) for who in "ab"]
            work += [pool.submit(keep_deciding, trial, random.Random(seeded.random()), over)
                     for _ in range(2)]
            # Progress sets the moment, so a slow machine is no less busy; the pause only blurs it.
            goal = trial.gate.calls + seeded.randrange(150)
            wait_for(lambda: trial.gate.calls >= goal or any(one.done() for one in work), "load")
            time.sleep(seeded.random() / 200)
            assert trial.gate.process.poll() is None, trial.gate.printed()
            trial.gate.kill()
        finally:
            over.set()
        return [waiting for one in work for waiting in one.result() or []]


@pytest.mark.parametrize("seed", range(GATES))
def test_a_kill_at_any_moment_loses_nothing(new_trial, seed):
    seeded = random.Random(seed)
    with new_trial("--approve", ["ask", "all"][seed % 2]) as trial:
        trial.gate.open()
        for kill in range(KILLS_PER_GATE):
            waiting = kill_under_load(trial, f"k{kill}", seeded)
            for id, proposer in waiting:
                trial.hear(id, proposer)
            assert_no_sanitizer_report(trial.gate.printed())
            trial.check_no_orphans()
            if kill % 2:
                trial.gate.cut_power(seeded)
            interrupted = trial.check_dead_log()
            trial.gate.open()
            trial.check_interrupted(interrupted)
            trial.check_promises()
            for id in sorted(interrupted) + [id for id, _ in waiting]:
                assert trial.propose(id), id
            trial.settle()
            trial.check_settled()
        print(collections.Counter(record["event"] for record in trial.gate.records()))


def work_through(trial):
    """A little of everything that stores something. Any step may be refused."""
    gate = trial.gate

    def is_at_rest(id):
        story = trial.stories()[id]
        return not story or story[-1]["status"] != "running" or gate.process.poll() is not None

    waiting = trial.start("waits", "quick")
    wait_for(lambda: trial.stories()["waits"] or waiting.poll() is not None, "a proposal")
    trial.order("approve", "waits")
    for id, kind, *commands in [("large", "large", "approve"), ("unwanted", "quick", "reject"),
                                ("kept", "files", "approve", "keep", "undo"),
                                ("discarded", "files", "approve", "discard")]:
        trial.propose(id, kind)
        for command in commands:
            trial.order(command, id)
            wait_for(lambda: is_at_rest(id), f"{id} to end")
    gate.run("log", "prune", "--older-than", "0", env=gate.env)
    return waiting


def run_with_fault(trial, first, last, number):
    gate = trial.gate
    gate.fail(first, last, number)
    try:
        gate.open()
    except AssertionError:
        assert gate.process.poll() is not None
        waiting = None
    else:
        waiting = work_through(trial)
    gate.process.terminate()
    status, gate.process = gate.process.wait(DEADLINE), None
    assert_no_sanitizer_report(gate.printed())
    assert status == 0 or (status == -9 if number == 0 else "signoff: " in gate.printed()), (
        status, gate.printed())
    if waiting:
        trial.hear("waits", waiting)


def check_recovery(trial, seeded):
    trial.check_no_orphans()
    if trial.gate.log.exists() and seeded.random() < 0.5:
        trial.gate.cut_power(seeded)
    interrupted = trial.check_dead_log()
    trial.gate.fail()
    trial.gate.open()
    trial.check_interrupted(interrupted)
    trial.check_promises()
    for id in list(trial.scripts):
        assert trial.propose(id), id
    assert trial.propose("afterwards", "files")
    trial.settle()
    trial.check_settled()
    assert trial.gate.show("afterwards")["changes_status"] == "kept"


@pytest.mark.parametrize("offset, failure, lasts", [
    (0, "ENOSPC", False), (6, "ENOSPC", True), (12, "EIO", False), (18, "EIO", True),
    (24, "kill", False),
])
def test_each_write_and_sync_may_fail(new_trial, offset, failure, lasts):
    for call in itertools.count(1 + offset % STRIDE, STRIDE):
        with new_trial() as trial:
            run_with_fault(trial, call, FOREVER if lasts else call, FAILURES[failure])
            if trial.gate.calls < call:
                assert trial.promised["kept"] == {"proposed", "approved", "kept", "undone"}
                break
            print(f"call {call}: {trial.gate.failed_call}")
            check_recovery(trial, random.Random(call))
    assert call > 40, "the shim sees too few calls"
