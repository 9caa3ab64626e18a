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


def repaint(terminal, keys, reset=""):
    """The median over several presses. The keys in `reset` come before each, and are not timed."""
    times = []
    for _ in range(15):
        os.write(terminal.master, reset.encode())
        terminal.listen(0.15 if reset else 0)
        start = time.perf_counter()
        os.write(terminal.master, keys.encode())
        times.append(terminal.listen(0.15) - start)
    return statistics.median(times)


def time_less(user, code, keys, reset):
    if not shutil.which("less") or keys is None:
        return "-"
    terminal = RawTerminal(user, ["sh", "-c", "exec less -N script.py 2>&0"], SIZE)
    terminal.reads("total_1 ")
    taken = repaint(terminal, keys, reset)
    terminal.process.kill()
    terminal.close()
    return ms(taken)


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
    for work, keys, reset, less_keys in [("page down", " ", "", " "), ("to the end", "G", "g", "G"),
                                         ("next flag", "n", "", None),
                                         ("select the next proposal", "j", "k", None),
                                         ("select the long script", "k", "j", None)]:
        row(work, f"{queued:,}", f"{lines:,}", ms(repaint(terminal, keys, reset)),
            time_less(user, code, less_keys, reset))
    terminal.reads("checkpoint", "q")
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
