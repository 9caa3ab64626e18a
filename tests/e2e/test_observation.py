"""What a script did is reported, and watching it changes nothing for the script."""

import json
import platform
import shutil
import socket

import pytest

needs_shield = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 only")


@pytest.fixture
def gate(user):
    user.write("project/old/file", "old")
    return user.serve("--approve", "all", "--changes", "discard",
                      "--workspace", user.home / "project")


def observed(result, kind):
    return {seen["target"]: seen["count"] for seen in result["observed"] if seen["kind"] == kind}


def output_of(gate, code, lang="python"):
    result = gate.submit(code, lang=lang)
    assert result["exit_code"] == 0, result
    return result["stdout"]


def test_programs(gate):
    result = gate.submit("/usr/bin/true; /usr/bin/env PATH=/none:/usr/bin true; /none/such")
    assert observed(result, "exec") == {"/usr/bin/true": 2, "/usr/bin/env": 1}


def test_addresses(gate):
    with socket.create_server(("127.0.0.1", 0)) as canary:
        port = canary.getsockname()[1]
        result = gate.submit(f"""
import socket
own = socket.create_server(("127.0.0.1", 8000))
socket.create_connection(("localhost", 8000))
for host in ("127.0.0.1", "127.0.0.1", "canary.invalid"):
    try:
        socket.create_connection((host, {port}))
    except OSError:
        print("failed")
""", lang="python")
    assert result["stdout"] == "failed\n" * 3
    assert observed(result, "connect") == {f"127.0.0.1:{port}": 2, "canary.invalid": 1}
    assert "this sandbox has no network; ask for a host with --host" in str(result)


def test_writes_outside(gate, user):
    result = gate.submit("""
echo x > new; echo x > /tmp/scratch; echo x > /dev/null; mkdir -p "$PWD/a/b" ~/.cache/tool
echo x > /etc/canary; echo x >> ~/.bashrc; (cd old; echo x > ../../beside); mkdir /usr/canary
echo x > new; cd /etc; echo x > relative
""")
    assert set(observed(result, "write-outside")) == {
        "/etc/canary", "/sandbox/.bashrc", f"{user.home}/beside", "/usr/canary", "/etc/relative"}


def test_writes_through_links(gate):
    result = gate.submit("""
ln -s /usr folder; ln -s /etc/canary dangling; ln -s ../dangling old/far; ln -s old near
ln -s /etc/hosts removed; ln -s loop loop
echo x > folder/canary; echo x > old/far; echo x > near/file; echo x > loop; rm removed
""")
    assert set(observed(result, "write-outside")) == {"/usr/canary", "/etc/canary"}


def test_the_list_is_bounded(gate):
    result = gate.submit("for i in $(seq 1000); do true > /etc/canary$i; done 2>&-; /usr/bin/true")
    assert len(observed(result, "write-outside")) == 100 and result["observed_dropped"] == 900
    assert "/usr/bin/true" in observed(result, "exec")


@needs_shield
def test_signals_interrupt_no_watched_call(gate):
    """Python would retry these calls, so they are made through ctypes."""
    assert output_of(gate, """
import ctypes, os, signal
libc = ctypes.CDLL(None)
ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
failures = libc.rename(b"old", b"new") < 0
while len(ticks) < 500:
    file = libc.open(b"a", os.O_WRONLY | os.O_CREAT, 0o600)
    failures += -1 in (file, libc.close(file), libc.rename(b"a", b"b"), libc.unlink(b"b"))
signal.setitimer(signal.ITIMER_REAL, 0)
print(int(failures))
""") == "0\n"


@needs_shield
def test_signals_do_not_repeat_a_move_that_init_made(gate):
    assert output_of(gate, """
import ctypes, os, signal
libc = ctypes.CDLL(None)
open("/tmp/a", "w").close()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
results = {libc.rename(*names) for names in [(b"/tmp/a", b"a"), (b"a", b"/tmp/a")] * 300}
signal.setitimer(signal.ITIMER_REAL, 0)
print(results, libc.rename(b"/tmp/a", b"a"), libc.rename(b"/tmp/a", b"a"))
""") == "{0} 0 -1\n"


def test_signals_still_interrupt_a_call_that_waits(gate):
    assert output_of(gate, """
import os, signal, sys
os.mkfifo("/tmp/pipe")
signal.signal(signal.SIGALRM, lambda *_: sys.exit(print("woken")))
signal.setitimer(signal.ITIMER_REAL, 0.05)
open("/tmp/pipe", "w")
""") == "woken\n"


@needs_shield
def test_an_ignored_signal_ends_no_endless_wait(gate):
    assert output_of(gate, """
import ctypes, select, subprocess
child = subprocess.Popen("sleep 0.05; (sleep 0.1; echo) &", shell=True, stdout=subprocess.PIPE)
poller = select.epoll()
poller.register(child.stdout)
print(ctypes.CDLL(None).epoll_wait(poller.fileno(), ctypes.create_string_buffer(16), 1, -1))
""") == "1\n"


def test_job_control(gate):
    assert output_of(gate, """
import os, signal
child = os.fork()
if child == 0:
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(5)
print(os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]))
os.kill(child, signal.SIGCONT)
print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))
""") == "True\n5\n"


@pytest.mark.parametrize("tool, command, expected", [
    ("strace", "strace -f -o /dev/stdout -e trace=mkdir {}", 'mkdir("/etc/canary"'),
    ("gdb", "gdb -nx -batch -ex 'catch syscall mkdir' -ex run -ex continue -ex continue --args {}",
     "call to syscall mkdir"),
])
def test_debuggers_work_and_hide_nothing(me, tool, command, expected):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    result = me.serve("--approve", "all").submit(command.format("mkdir /etc/canary"))
    assert expected in result["stdout"], result
    assert observed(result, "write-outside") == {"/etc/canary": 1}


def test_the_leak_sanitizer_works(me):
    result = me.serve("--approve", "all").submit("""
cd /tmp
echo 'void *malloc(unsigned long); int main(void) { for (int i = 9; i--;) malloc(77); }' > leak.c
gcc -w -fsanitize=address leak.c && ./a.out 2>&1 | grep -c 'detected memory leaks'
""")
    assert result["stdout"] == "1\n", result


@pytest.fixture
def unwatched(user, holder):
    user.write("project/old/file", "old")
    return user.serve("--approve", "all", "--changes", "discard", "--cpus", "1", "--memory", "200M",
                      "--workspace", user.home / "project", wrapper=[holder])


def test_doctor_says_when_the_listener_is_taken(user, holder):
    def checks(*wrapper):
        done = user.call([*wrapper, user.binary, "doctor", "--json"], check=True)
        return {check["name"]: check for check in json.loads(done.stdout)["protections"]}

    usual, taken = checks(), checks(holder)
    assert taken["observation"]["status"] == "reduced"
    assert taken.pop("observation")["detail"].startswith("off")
    assert not usual.pop("observation")["detail"].startswith("off") and taken == usual


def test_an_unwatched_run_does_not_pass_for_a_quiet_one(unwatched, gate):
    result = unwatched.submit("/usr/bin/true")
    assert (result["exit_code"], result["observed"], result["unobserved"]) == (0, [], True)
    for command in (["show"], ["log"]):
        assert "not watched" in unwatched.run(*command, result["id"], check=True).stdout
    assert "unobserved" not in gate.submit("/usr/bin/true")


def test_an_unwatched_run_is_confined_all_the_same(unwatched):
    assert output_of(unwatched, """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
os.sched_setaffinity(0, range(1024))
print(len(os.sched_getaffinity(0)), libc.unshare(0x10000000), errno.errorcode[ctypes.get_errno()])
""") == "1 -1 EPERM\n"
    assert unwatched.submit("""
import os, time
file = os.memfd_create("m")
for _ in range(300): os.write(file, b"x" * (1 << 20))
time.sleep(20)
""", lang="python")["stop_reason"] == "memory"


@needs_shield
def test_an_unwatched_run_is_helped_all_the_same(unwatched):
    assert output_of(unwatched, """
import os
os.rename("old", "new")
open("/tmp/a", "w").close()
os.rename("/tmp/a", "new/a")
print(sorted(os.listdir("new")), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20)
""") == "['a', 'file'] 600\n"


def test_debuggers_work_in_an_unwatched_run(unwatched):
    assert output_of(unwatched, """
cd /tmp
strace -f -o /dev/stdout -e trace=mkdir mkdir made | grep -c 'mkdir("made"'
echo 'void *malloc(unsigned long); int main(void) { for (int i = 9; i--;) malloc(77); }' > leak.c
gcc -w -fsanitize=address leak.c && ./a.out 2>&1 | grep -c 'detected memory leaks'
""", lang="sh") == "1\n1\n"


def test_other_ids_are_refused_as_for_an_ordinary_user(gate):
    assert output_of(gate, """
import errno, os
file, me, group = os.open("f", os.O_CREAT), os.getuid(), os.getgid()
def outcome(call, *ids):
    try:
        return call(*ids) or "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
owners = [lambda *ids: os.chown("f", *ids), lambda *ids: os.lchown("f", *ids),
          lambda *ids: os.fchown(file, *ids),
          lambda *ids: os.chown("f", *ids, dir_fd=os.open(".", os.O_RDONLY))]
for pairs in ([(0, 0), (0, -1), (-1, 0), (me, 7), (65534, group)], [(me, group), (-1, -1)]):
    print({outcome(call, *ids) for call in owners for ids in pairs})
for user, team in ((0, 0), (me, group)):
    print({outcome(os.setuid, user), outcome(os.setgid, team), outcome(os.setreuid, -1, user),
           outcome(os.setregid, team, -1), outcome(os.setresuid, -1, -1, user),
           outcome(os.setresgid, group, team, -1)})
""") == "{'EPERM'}\n{'ok'}\n" * 2


def test_fakeroot_packs_and_unpacks_files_of_other_owners(gate):
    assert output_of(gate, """
set -e
fakeroot sh -ec 'touch a b; chown 0:0 a; chown 7:8 b; tar cf owned.tar a b'
mkdir faked plain
fakeroot sh -ec 'tar xf owned.tar -C faked; stat -c %u:%g faked/a faked/b'
tar xf owned.tar -C plain
cp -p /usr/bin/env plain
ls plain
""", lang="sh") == "0:0\n7:8\na\nb\nenv\n"
