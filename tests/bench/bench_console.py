"""From a key to the last byte of its repaint, beside less(1); and what idling costs."""

import json
import os
import re
import shutil
import statistics
import time
from pathlib import Path

from harness import Gate
from measure import bench_user, ms, row, table
from terminal import RawTerminal

SIZE = (120, 40)
IDLE_SECONDS = 5


def script(lines):
    return "".join(f'total_{n} = scale({n}, "row {n}")  # step\n' if n % 500 else
                   f'subprocess.run(["tool", "{n}"])\n' for n in range(1, lines + 1))


def press(terminal, keys, outcome=""):
    """Returns how long it took to draw the outcome and all else."""
    start = time.perf_counter()
    mark = len(terminal.written)
    os.write(terminal.master, keys.encode())
    last = None
    while last is None or outcome.encode() not in terminal.written[mark:]:
        assert time.perf_counter() < start + 30, f"{keys!r} did not show {outcome!r}"
        last = terminal.listen(0.05) or last
    return last - start


def repaint(terminal, key, back):
    """The median over several presses, each followed by the way back, which is not timed."""
    times = []
    for _ in range(15):
        times.append(press(terminal, *key))
        if back:
            press(terminal, *back)
    return ms(statistics.median(times))


def time_less(user, key, back):
    if not shutil.which("less"):
        return "-"
    terminal = RawTerminal(user, ["less", "-N", "script.py"], SIZE)
    terminal.reads("total_1 ")
    taken = repaint(terminal, key, back)
    terminal.process.kill()
    terminal.close()
    return taken


def time_repaints(user, queued, lines):
    gate = user.serve()
    code = script(lines)
    user.write("script.py", code)
    gate.propose(code, "--name", "long.py", lang="python")
    gate.pipe("".join(json.dumps({"code": f"print({n})", "name": f"{n}.py"}) + "\n"
                      for n in range(queued - 1)))
    terminal = RawTerminal(user, [user.binary, "--dir", gate.dir], SIZE)
    terminal.reads("total_1")
    terminal.listen(1)
    terminal.reads(f"{queued} waiting", "\f")
    sizes = f"{queued:,}", f"{lines:,}"
    for work, key, back in [("to the end", ["G"], ["g"]), ("page down", [" "], None)]:
        row(work, *sizes, repaint(terminal, key, back), time_less(user, key, back))
    row("next flag", *sizes, repaint(terminal, ["n"], None), "-")
    short, long = ["j", "print"], ["k", "scale"]
    row("select a short script", *sizes, repaint(terminal, short, long), "-")
    press(terminal, *short)
    row("go back to the long one", *sizes, repaint(terminal, long, short), "-")
    # After so many others, the console has forgotten it.
    first_times = []
    for _ in range(5):
        for _ in range(10):
            press(terminal, "j")
        first_times.append(press(terminal, "\x1bOH", "scale"))
    row("select and load the long one", *sizes, ms(statistics.median(first_times)), "-")
    terminal.reads("checkpoint", "\x03")
    terminal.close()
    gate.close()


def family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in family(child))]


def total(pids, file, pattern):
    return sum(int(number) for pid in pids for number in
               re.findall(pattern + r":\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text()))


def measure_idling(user):
    gate = Gate(user)
    terminal = RawTerminal(user, [user.binary, "--dir", gate.dir, "--workspace", user.folder("w")])
    terminal.reads("Nothing is waiting")
    gate.propose("echo one\n")
    terminal.listen(1)
    terminal.reads("Exited", "a")
    gate.propose("echo two\n")
    terminal.listen(2)
    pids = family(terminal.process.pid)
    switches = total(pids, "status", "ctxt_switches")
    time.sleep(IDLE_SECONDS)
    wakeups = total(pids, "status", "ctxt_switches") - switches
    table("An idle console with its engine, after one run and with one proposal waiting",
          "processes", "memory (PSS)", "sum of RSS", f"wake-ups in {IDLE_SECONDS} s")
    row(len(pids), *(f"{total(pids, 'smaps_rollup', kind) / 1024:.1f} MB"
                     for kind in (r"\nPss", r"\nRss")), wakeups)
    terminal.close()


with bench_user() as me:
    table("A key in the console, at 120x40", "key", "queued", "script lines", "signoff", "less")
    time_repaints(me, 1_000, 10_000)
    time_repaints(me, 10_000, 80_000)
    measure_idling(me)
