"""Kills each of a gate's processes while sessions work. `make test-crash` runs it in full."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import signal
import threading
import time
from pathlib import Path

import pytest
from crashes import read_if_there
from drafts import serve
from harness import wait_for
from trees import project, texts

FULL = bool(os.environ.get("SIGNOFF_CRASH_FULL"))
GATES, KILLS = (20, 15) if FULL else (2, 6)
MODES = ["later", "review"]


def descendants(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in list(Path(f"/proc/{pid}/task").iterdir()):
            for child in map(int, read_if_there(task / "children").split()):
                yield child
                yield from descendants(child)


def kill_one_below(engine, seeded):
    """A task, a draft's process, the scanner, the launcher, an init or a script."""
    with contextlib.ExitStack() as stack, contextlib.suppress(ProcessLookupError, IndexError):
        victim = seeded.choice(list(descendants(engine)))
        handle = os.pidfd_open(victim)
        stack.callback(os.close, handle)
        if victim in descendants(engine):
            signal.pidfd_send_signal(handle, signal.SIGKILL)


class Work:
    """Each command makes a folder with two files appear at once, by a rename."""

    def __init__(self, gate, top):
        self.gate = gate
        self.top = top
        self.numbers = itertools.count()
        self.done = set()

    def command(self, session):
        name = f"{session}-{next(self.numbers)}"
        code = (f"mkdir -p build/{name} && echo {name} >build/{name}/a && "
                f"echo {name} >build/{name}/b && mv build/{name} {name}")
        self.gate.run("submit", "--no-wait", "--id", name, "--session", session, "--lang", "sh",
                      "-c", code)
        result = {"status": "running"}
        while result["status"] == "running":
            result = json.loads(self.gate.run("show", "--json", name).stdout or '{"status": 0}')
        if result.get("exit_code") == 0:
            self.done.add(name)

    def waiting(self):
        rows = map(json.loads, self.gate.run("list", "--json").stdout.splitlines())
        return [row["id"] for row in rows if row["status"] in ("held", "running")]

    def keep(self):
        for id in self.waiting():
            self.gate.run("show", id)
            self.gate.run("keep", id)

    def in_workspace(self):
        """Nothing is there by half."""
        found = texts(self.top)
        names = {path.split("/")[0] for path in found}
        assert found == {f"{name}/{file}": f"{name}\n" for name in names for file in "ab"}
        return names


def repeat(step, over):
    while not over.is_set():
        step()


@pytest.mark.parametrize("seed", range(GATES))
def test_a_kill_at_any_moment_loses_no_unkept_work(me, seed):
    seeded = random.Random(seed)
    top = project(me)
    gate = serve(me, top, "--scratch", "/build", "--changes", MODES[seed % 2])
    work = Work(gate, top)
    for _ in range(KILLS):
        over = threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            steps = [lambda: work.command("one"), lambda: work.command("two"), work.keep]
            running = [pool.submit(repeat, step, over) for step in steps]
            try:
                for _ in range(3):
                    goal = len(work.done) + 2
                    wait_for(lambda: len(work.done) >= goal, "work to go on")
                    time.sleep(seeded.random() / 100)
                    kill_one_below(gate.process.pid, seeded)
                assert gate.process.poll() is None, gate.printed()
                gate.kill()
            finally:
                over.set()
            for one in running:
                one.result()
        gate.open()
        wait_for(lambda: work.keep() or not work.waiting() and work.done <= set(os.listdir(top)),
                 "all work to be kept")
        assert work.done <= work.in_workspace()
    gate.run("log", "verify", check=True)
