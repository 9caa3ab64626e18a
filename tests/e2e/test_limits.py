"""Limits hold for the whole process tree. Each script is bounded even if its limit fails."""

import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import wait_for

pytestmark = pytest.mark.usefixtures("in_session")

AT_ONCE = ("--approve", "all", "--changes", "discard")
ONE_OFF = pytest.mark.parametrize("in_session", [False], ids=["one-off"], indirect=True)
SESSION = pytest.mark.parametrize("in_session", [True], ids=["session"], indirect=True)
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


# Each takes up to three times a limit of 256M, and prints a line for every megabyte that it holds.
PRELUDE = """
import mmap, multiprocessing, os, resource, socket, time
from multiprocessing import shared_memory
MEGABYTE = 1 << 20
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held, unreported = [], 0
def took(size):
    global unreported
    lines, unreported = divmod(unreported + size, MEGABYTE)
    os.write(1, b"\\n" * lines)
def hold(ends, write):
    held.append(ends)
    size = 0
    try:
        while size < MEGABYTE:
            size += write(b"x" * 65536)
    except BlockingIOError:
        pass
    took(size)
    return size
def in_children(count, work):
    for _ in range(count):
        if os.fork() == 0:
            size = 0
            while size < 768 * MEGABYTE // count:
                size += work()
            os._exit(time.sleep(20) or 0)
"""
ORDINARY_HOGS = {
    "pool": """
def work(_):
    for _ in range(32):
        held.append(b"x" * MEGABYTE)
        took(MEGABYTE)
    time.sleep(20)
multiprocessing.Pool(24).map(work, range(24), 1)
""",
    "copied-on-write": """
array = bytearray(b"x") * (32 * MEGABYTE)
took(len(array))
def work(_):
    time.sleep(0.3)
    for at in range(0, len(array), MEGABYTE):
        array[at:at + MEGABYTE:4096] = bytes(256)
        took(MEGABYTE)
    time.sleep(20)
multiprocessing.Pool(23).map(work, range(23), 1)
""",
    "mapping-filled-by-children": """
array = mmap.mmap(-1, 768 * MEGABYTE)
for at in range(0, len(array), 4 * MEGABYTE):
    if os.fork() == 0:
        array[at:at + 4 * MEGABYTE] = b"x" * (4 * MEGABYTE)
        os._exit(0)
    os.wait()
    took(4 * MEGABYTE)
""",
    "closed-segments": """
for _ in range(192):
    segment = shared_memory.SharedMemory(create=True, size=4 * MEGABYTE)
    segment.buf[:] = b"x" * segment.size
    segment.close()
    took(4 * MEGABYTE)
""",
    "unix-sockets": """
def work():
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    size = hold((sender, receiver), sender.send)
    if len(held) % 2:
        sender.close()
    return size
in_children(8, work)
""",
    "tcp": """
def work():
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = socket.create_connection(server.getsockname())
        sender.setblocking(False)
        return hold((sender, server.accept()), sender.send)
in_children(4, work)
""",
}


@pytest.mark.parametrize("name", ORDINARY_HOGS)
def test_memory_stays_within_one_and_a_half_times_its_limit(me, name, in_session):
    gate = me.serve(*AT_ONCE, "--memory", "256M")
    result = gate.submit(PRELUDE + ORDINARY_HOGS[name] + "time.sleep(90)", lang="python")
    # A session's /dev/shm is full at half the limit, and a write to a mapping of it gets SIGBUS.
    reason = "signal" if in_session and name == "closed-segments" else "memory"
    assert result["stop_reason"] == reason, result["stderr"]
    assert 32 < len(result["stdout"]) <= 384


def test_what_waits_in_pipes_is_memory(me):
    """Few enough that the user's other pipes keep their size (fs.pipe-user-pages-soft)."""
    result = me.serve(*AT_ONCE, "--memory", "24M").submit("""
import os, time
for _ in range(480):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, b"x" * 65536)
    os.close(writer)
time.sleep(5)
""", lang="python")
    assert result["stop_reason"] == "memory", result


def test_files_are_not_memory_even_when_mapped(user):
    gate = user.serve(*AT_ONCE, "--memory", "100M", "--workspace", user.folder("project"))
    result = gate.submit("""
import numpy, os, time
for path in ("out.bin", "/tmp/out.bin"):
    array = numpy.memmap(path, "uint8", "w+", shape=200 << 20)
    array[:] = 1
    time.sleep(0.3)
    del array
    os.remove(path)
""", lang="python")
    assert (result["exit_code"], result["stop_reason"]) == (0, "exit"), result


def test_starting_programs_does_not_count_the_parent_twice(me):
    result = me.serve(*AT_ONCE, "--memory", "100M").submit("""
import os, time
held = b"x" * (60 << 20)
os.mkfifo("/tmp/gate")
os.posix_spawn("/bin/sh", ["sh", "-c", "sleep 0.5; : > /tmp/gate"], {"PATH": "/usr/bin"})
waits = [(os.POSIX_SPAWN_OPEN, 0, "/tmp/gate", os.O_RDONLY, 0)]
os.posix_spawn("/bin/true", ["true"], {}, file_actions=waits)
""", lang="python")
    assert (result["exit_code"], result["stop_reason"]) == (0, "exit"), result


def test_memory_that_is_shared_or_only_reserved_counts_once(me):
    result = me.serve(*AT_ONCE, "--memory", "100M").submit("""
import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE), mmap.mmap(-1, 1 << 30)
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


@ONE_OFF
def test_what_keeps_the_output_open_is_ended_and_named(me):
    result = me.serve(*AT_ONCE).submit("(sleep 20; echo late) & echo early")
    assert (result["stdout"], result["stop_reason"], result["exit_code"]) == ("early\n", "exit", 0)
    assert "background" in str(result["notes"])


def test_processes(user, in_session):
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
    # A session keeps a place for its next command's process, which may be yet to be made.
    assert int(counted["stdout"]) in (10, 10 + in_session)
    assert gate.submit("for i in $(seq 50); do sleep 20 & done")["stop_reason"] == "processes"
    if in_session:
        return
    unreaped = "import os\nfor _ in range(50): os.fork() or os._exit(0)"
    assert gate.submit(unreaped, lang="python")["stop_reason"] == "processes"


def test_disk_is_one_limit_for_all_places(user):
    gate = user.serve(*AT_ONCE, "--disk", "4M", "--workspace", user.folder("project"))
    write = "for place in . /tmp /dev/shm ~; do head -c {} /dev/zero > $place/file; done"
    assert gate.submit(write.format("900k"))["stop_reason"] == "exit"
    assert gate.submit(write.format("1500k") + "; sleep 20")["stop_reason"] == "disk"
    assert gate.submit("seq 20000 | xargs touch; sleep 20")["stop_reason"] == "disk"


@ONE_OFF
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


def launcher_of(gate):
    launcher, = [child for child in children_of(gate.process.pid)
                 if Path(f"/proc/{child}/comm").read_text() == "signoff-sandbox\n"]
    return launcher


def test_a_killed_launcher_fails_its_run_and_is_replaced(user):
    gate = user.serve(*AT_ONCE)
    id, _, _ = start_sleeper(gate)
    launcher = launcher_of(gate)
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


@contextmanager
def stopped(*processes):
    """Hangs processes of the test's own gate."""
    handles = [os.pidfd_open(int(process)) for process in processes]
    try:
        for handle in handles:
            signal.pidfd_send_signal(handle, signal.SIGSTOP)
        yield
    finally:
        for handle in handles:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGCONT)
            os.close(handle)


def start_sleeper(gate):
    """Returns the proposal's id, its init and its process."""
    def sleepers():
        with suppress(OSError):
            return [(init, child) for init in children_of(launcher_of(gate))
                    for child in children_of(init)
                    if Path(f"/proc/{child}/comm").read_text() == "sleep\n"]

    id = gate.propose("echo so far; exec sleep 100")
    return id, *wait_for(sleepers, "the script to sleep")[0]


@pytest.mark.parametrize("launcher_too", [False, True])
def test_the_engine_keeps_the_time_limit_when_init_hangs(me, launcher_too, in_session):
    gate = me.serve(*AT_ONCE, "--timeout", "3", "--memory", "64M")
    id, init, script = start_sleeper(gate)
    launcher = launcher_of(gate)
    with stopped(init, *[launcher] * launcher_too):
        gate.reaches(id, "done")
        wait_for(lambda: not is_alive(script), "the script to die")
    result = gate.json("wait", id)
    assert (result["stop_reason"], result["exit_code"]) == ("timeout", 124)
    assert result["stdout"] == "so far\n" and "stopped answering" in str(result["notes"])
    assert gate.submit("echo again")["stdout"] == "again\n"
    assert (launcher_of(gate) != launcher) == (launcher_too and not in_session)


def test_a_cancel_that_init_does_not_answer(me):
    gate = me.serve(*AT_ONCE, "--memory", "64M")
    id, init, script = start_sleeper(gate)
    with stopped(init):
        gate.run("withdraw", id, check=True)
        wait_for(lambda: gate.show(id)["status"] != "running", "the run to end")
        wait_for(lambda: not is_alive(script), "the script to die")
    assert gate.json("wait", id)["stop_reason"] == "cancelled"


def spare_of(gate):
    """A new gate's spare. Unlike its trial sandbox, it has not left the host's root yet."""
    with suppress(OSError, StopIteration):
        return next(init for init in children_of(launcher_of(gate))
                    if " /dev/pts/store " in Path(f"/proc/{init}/mountinfo").read_text())


@pytest.mark.parametrize("hung, in_session", [("spare", False), ("launcher", False),
                                              ("launcher", True)], indirect=["in_session"])
def test_a_sandbox_that_is_never_ready_fails_its_run(me, hung):
    gate = me.serve(*AT_ONCE, "--timeout", "1", "--memory", "64M",
                    "--workspace", me.folder("project"))
    launcher = launcher_of(gate)
    spare = wait_for(lambda: spare_of(gate), "a spare sandbox")
    with stopped(spare, *[launcher] * (hung == "launcher")):
        id = gate.propose("echo never")
        gate.reaches(id, "error")
    assert "while it was being set up" in gate.json("wait", id)["message"]
    assert gate.submit("echo again")["stdout"] == "again\n"


def test_a_hung_launcher_does_not_keep_the_gate_from_stopping(me):
    gate = me.serve(*AT_ONCE)
    launcher = launcher_of(gate)
    with stopped(launcher):
        gate.close()
        assert not is_alive(launcher)


def wake_ups(process):
    status = Path(f"/proc/{process}/status").read_text()
    return [line for line in status.splitlines() if "ctxt_switches" in line]


@SESSION
def test_a_session_with_no_process_sleeps_without_a_timer(me):
    gate = me.serve(*AT_ONCE)
    id, init, script = start_sleeper(gate)
    os.kill(int(script), signal.SIGKILL)
    gate.reaches(id, "done")

    def polls_for_ever():
        """The third argument is poll's time limit, or the address of ppoll's."""
        call = Path(f"/proc/{init}/syscall").read_text().split()
        return call[3:4] in (["0xffffffff"], ["0xffffffffffffffff"], ["0x0"]) and wake_ups(init)

    wait_for(lambda: (before := polls_for_ever()) and gate.list() is not None
             and polls_for_ever() == before, "init to sleep")


@SESSION
def test_a_session_leaves_a_margin_of_the_state_folders_disk(me):
    disk = me.folder("disk")
    mount = f'mount -t tmpfs -o size=400M,mode=700 tmpfs {disk} && exec "$@"'
    gate = me.serve(*AT_ONCE, dir=disk / "state", wrapper=[
        "unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount, "sh"])
    gate.dir = Path(f"/proc/{gate.process.pid}/root{disk}/state")
    gate.submit("sleep 100 &")
    refused = gate.submit("fallocate -l 390M /tmp/large")
    assert refused["stop_reason"] == "exit" and "No space" in refused["stderr"]
    filled = gate.submit("while head -c 1M /dev/zero; do sleep 0.002; done > /tmp/large")
    assert filled["stop_reason"] == "disk" and "leave to others" in str(filled["notes"])
    left = os.statvfs(gate.dir)
    assert 5 << 20 < left.f_bavail * left.f_frsize < 25 << 20
    cleared = gate.submit("rm /tmp/large; grep -lx sleep /proc/[0-9]*/comm | wc -l")
    assert (cleared["stop_reason"], cleared["stdout"]) == ("exit", "1\n")


@ONE_OFF
def test_disk_bounds_a_proposal_that_borrows_a_draft(user):
    project = user.folder("project")
    user.write("project/there-before", "x" * (8 << 20))
    gate = user.serve(*AT_ONCE, "--disk", "4M", "--workspace", project, "--scratch", "build")
    write = "for place in . /tmp /dev/shm ~; do head -c {} /dev/zero > $place/file; done"
    for size, reason in ("900k", "exit"), ("1500k", "disk"), ("900k", "exit"):
        assert gate.submit(write.format(size))["stop_reason"] == reason
    assert gate.submit("seq 20000 | xargs touch; sleep 20")["stop_reason"] == "disk"
    left = gate.submit("(sleep 20; echo late) & echo early")
    assert (left["stdout"], left["stop_reason"]) == ("early\n", "exit")
    assert "background" in str(left["notes"])
