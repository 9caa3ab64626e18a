"""Limits hold for the whole process tree. Each script is bounded even if its limit fails."""

import os
from pathlib import Path

import pytest
from harness import wait_for

AT_ONCE = ("--approve", "all", "--changes", "discard")
HOLD = "import time; time.sleep(20)"


def test_time(user):
    gate = user.serve(*AT_ONCE, "--timeout", "0.2")
    done = gate.run("submit", "--lang", "sh", "-c", "trap '' TERM; sleep 20")
    assert done.returncode == 124 and "time limit" in done.stderr


def test_how_a_script_ended(me):
    gate = me.serve(*AT_ONCE)
    for code, expected in {"exit 7": (7, "exit"), "kill -9 $$": (137, "signal")}.items():
        result = gate.submit(code)
        assert (result["exit_code"], result["stop_reason"]) == expected


def test_memory(user):
    gate = user.serve(*AT_ONCE, "--memory", "64M")
    hogs = {
        "tree": "import os\nos.fork(); os.fork()\nheld = b'x' * (30 << 20)",
        "memfd": "import os\nfile = os.memfd_create('m')\n"
                 "for _ in range(100): os.write(file, b'x' * (1 << 20))",
        "shared": "import mmap\nheld = mmap.mmap(-1, 100 << 20)\n"
                  "for _ in range(100): held.write(b'x' * (1 << 20))",
        "both": "import mmap, os\nheld, file = mmap.mmap(-1, 40 << 20), os.memfd_create('m')\n"
                "for _ in range(40): os.write(file, b'x' * held.write(b'x' * (1 << 20)))",
        "orphaned-thread": "import ctypes, threading, time\n"
                           "def hog(): held = b'x' * (100 << 20); time.sleep(20)\n"
                           "threading.Thread(target=hog).start()\n"
                           "ctypes.CDLL(None).pthread_exit(0)",
    }
    for name, code in hogs.items():
        assert gate.submit(f"{code}\n{HOLD}", lang="python")["stop_reason"] == "memory", name


def test_memory_that_is_shared_or_only_reserved_counts_once(me):
    result = me.serve(*AT_ONCE, "--memory", "100M").submit("""
import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
held = b"x" * (40 << 20)
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.3)
        os._exit(0)
for _ in range(4):
    os.wait()
""", lang="python")
    assert (result["exit_code"], result["stop_reason"]) == (0, "exit")
    assert result["peak_memory"] >= 40 << 20 and result["wall_ms"] >= 300 and result["cpu_ms"] > 0


def test_programs_that_size_themselves_by_the_machine_fit(me):
    gate = me.serve(*AT_ONCE, "--memory", "100M")
    sizes = gate.submit("getconf PAGESIZE; getconf _PHYS_PAGES; getconf _AVPHYS_PAGES")["stdout"]
    page, total, free = map(int, sizes.split())
    assert total * page == 300 << 20 and free * page <= 50 << 20


def test_the_peak_counts_shared_memory_once(me):
    result = me.serve(*AT_ONCE).submit("""
import mmap, os, time
file = os.memfd_create("m")
os.ftruncate(file, 40 << 20)
mapped = mmap.mmap(file, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
held = b"x" * (40 << 20)
children = [os.fork() or os._exit(time.sleep(0.5) or 0) for _ in range(6)]
for child in children:
    os.waitpid(child, 0)
""", lang="python")
    assert 80 << 20 <= result["peak_memory"] < 160 << 20


def test_output_that_follows_the_first_process_is_kept(user):
    gate = user.serve(*AT_ONCE)
    result = gate.submit("exec > >(sleep 0.1; tee log) 2> >(tac >&2); seq 2; seq 2 >&2; exit 3",
                         lang="bash")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("1\n2\n", "2\n1\n", 3)
    assert "background" not in str(result.get("notes"))


def test_what_keeps_the_output_open_is_ended_and_named(me):
    result = me.serve(*AT_ONCE).submit("(sleep 20; echo late) & echo early")
    assert (result["stdout"], result["stop_reason"], result["exit_code"]) == ("early\n", "exit", 0)
    assert "background" in str(result["notes"])


def test_processes(user):
    gate = user.serve(*AT_ONCE, "--processes", "10")
    counted = gate.submit("""
import os, time
made = 1
try:
    while made < 50:
        if os.fork() == 0:
            time.sleep(20)
            os._exit(0)
        made += 1
except BlockingIOError:
    print(made)
""", lang="python")
    assert counted["stdout"] == "10\n"
    assert gate.submit("for i in $(seq 50); do sleep 20 & done")["stop_reason"] == "processes"
    unreaped = "import os\nfor _ in range(50): os.fork() or os._exit(0)"
    assert gate.submit(unreaped, lang="python")["stop_reason"] == "processes"


def test_disk_is_one_limit_for_all_places(user):
    gate = user.serve(*AT_ONCE, "--disk", "4M", "--workspace", user.folder("project"))
    write = "for place in . /tmp /dev/shm ~; do head -c {} /dev/zero > $place/file; done"
    assert gate.submit(write.format("900k"))["stop_reason"] == "exit"
    assert gate.submit(write.format("1500k") + "; sleep 20")["stop_reason"] == "disk"
    assert gate.submit("seq 20000 | xargs touch; sleep 20")["stop_reason"] == "disk"


def test_what_comes_back_is_bounded_too(me):
    gate = me.serve("--approve", "all", "--changes", "keep", "--disk", "4M",
                    "--workspace", me.folder("project"))
    linked = gate.submit("head -c 1M /dev/zero > 0; for i in $(seq 20); do ln 0 $i; done")
    assert (linked["stop_reason"], linked["changes"]) == ("disk", [])
    assert gate.submit("truncate -s 64M sparse")["changes_status"] == "kept"
    assert (me.home / "project/sparse").stat().st_size == 64 << 20


def test_output_keeps_its_beginning_and_end(me):
    gate = me.serve(*AT_ONCE, "--output", "1000")
    whole = "".join(f"{number}\n" for number in range(1, 100001))
    result = gate.submit("seq 100000; printf %01000d 7 >&2")
    assert result["stdout"] == whole[:500] + whole[-500:]
    assert (result["dropped_bytes"], len(result["stderr"])) == (len(whole) - 1000, 1000)
    raw = gate.run("submit", "--lang", "sh", "-c", r"printf '\0\377\r'", text=False)
    assert raw.stdout == b"\0\xff\r"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_cpus_cannot_be_widened(user):
    result = user.serve(*AT_ONCE, "--cpus", "1").submit("""
import os
os.sched_setaffinity(0, range(1024))
print(len(os.sched_getaffinity(0)))
""", lang="python")
    assert result["stdout"] == "1\n"


def children_of(process):
    return Path(f"/proc/{process}/task/{process}/children").read_text().split()


def test_a_killed_launcher_fails_its_run_and_is_replaced(user):
    gate = user.serve(*AT_ONCE)
    id = gate.propose("sleep 20")
    gate.reaches(id, "running")
    launcher, = [child for child in children_of(gate.process.pid)
                 if Path(f"/proc/{child}/comm").read_text() == "signoff-sandbox\n"]
    inits = children_of(launcher)
    os.kill(int(launcher), 9)
    gate.reaches(id, "error")
    wait_for(lambda: not any(map(is_alive, inits)), "its sandboxes to die")
    assert gate.submit("echo again")["stdout"] == "again\n"


def is_alive(process):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False
