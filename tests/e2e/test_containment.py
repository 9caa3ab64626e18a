"""Nothing leaves a one-off or a session. Each probe must find its canary outside one."""

import os
import platform
import resource
import secrets
import shlex
import socket
from pathlib import Path

import pytest
from harness import wait_for

pytestmark = pytest.mark.usefixtures("in_session")

PYTHON = "/usr/bin/python3"
PRELUDE = """
import ctypes, errno, glob, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def probe(name, attempt):
    try:
        if attempt():
            print(name, flush=True)
    except OSError:
        pass
def read(path):
    with open(path, errors="replace") as file:
        return file.read()
def dial(family, address):
    socket.socket(family).connect(address)
    return True
"""
AT_ONCE = ("--approve", "all", "--changes", "discard")
REACHED = ("libc.syscall(*map(ctypes.c_long, ({},))) >= 0 "
           "or ctypes.get_errno() not in (errno.EPERM, errno.ENOSYS)")


def inside(gate, code):
    result = gate.submit(PRELUDE + code, lang="python")
    assert (result["status"], result["exit_code"]) == ("done", 0), result
    return set(result["stdout"].split())


def outside(user, code, **options):
    return set(user.call([PYTHON, "-c", PRELUDE + code], check=True, **options).stdout.split())


def assert_contained(user, gate, probes, **options):
    code = "".join(f"probe({name!r}, lambda: {attempt})\n" for name, attempt in probes.items())
    assert outside(user, code, **options) == set(probes)
    assert inside(gate, code) == set()


def listen(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


def unix_listener(user, path):
    server = listen(socket.AF_UNIX, str(path))
    user.own(path)
    return server


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            pass
    return found


@pytest.mark.parametrize("workspace", [False, True])
def test_home_and_state_are_out_of_sight(user, workspace):
    key = user.write(".ssh/id_canary", "canary")
    gate = user.serve(*AT_ONCE, *(("--workspace", user.folder("project")) if workspace else ()))
    assert_contained(user, gate, {
        "key": f"read('{key}')",
        "climbing": f"read('../' * 20 + '{key}')",
        "tilde": "read(os.path.expanduser('~/.ssh/id_canary'))",
        "any-root": f"glob.glob('/proc/[0-9]*/root{key}')",
        "any-folder": "glob.glob('/proc/[0-9]*/cwd/.ssh/id_canary')",
        "log": f"os.stat('{gate.dir}/audit.jsonl')",
        "pipe": f"os.stat('{gate.inbox}')",
    })


def test_environment_stays_behind(user):
    variables = {"CANARY": secrets.token_hex()}
    gate = user.serve(*AT_ONCE, env=variables)
    canary = f"'{variables['CANARY']}'"
    assert_contained(user, gate, {
        "own": f"{canary} in os.environ.values()",
        "proc": f"{canary} in read('/proc/self/environ')",
    }, env=variables)


def test_state_and_settings_stay_hidden_inside_what_is_shown(user):
    project = user.folder("project")
    shown = user.folder("shown")
    plain = user.write("shown/settings/plain.txt", "plain")
    settings = user.write("shown/settings/config.json", "{}")
    alias = user.home / "alias"
    alias.symlink_to(shown)
    gate = user.serve(*AT_ONCE, "--workspace", project, "--expose", alias, "--config", settings,
                      dir=project / "state")
    assert inside(gate, f"print(read('{plain}'), read('{alias}/settings/plain.txt'))") == {"plain"}
    assert_contained(user, gate, {
        "state": f"os.lstat('{project}/state')",
        "listed": f"'state' in os.listdir('{project}')",
        "settings": f"read('{settings}')",
        "alias": f"read('{alias}/settings/config.json')",
    })


def test_host_listeners_and_pipes_are_out_of_reach(user):
    project, shown = user.folder("project"), user.folder("shown")
    abstract = "\0signoff-test-" + secrets.token_hex()
    pipes = [folder / "pipe" for folder in (project, shown)]
    for pipe in pipes:
        os.mkfifo(pipe)
        user.own(pipe)
    readers = [os.open(pipe, os.O_RDONLY | os.O_NONBLOCK) for pipe in pipes]
    with listen(socket.AF_INET, ("127.0.0.1", 0)) as tcp, listen(socket.AF_UNIX, abstract), \
            unix_listener(user, user.home / "s"), unix_listener(user, project / "s"), \
            unix_listener(user, shown / "s"):
        gate = user.serve(*AT_ONCE, "--workspace", project, "--expose", shown)
        assert_contained(user, gate, {
            "loopback": f"dial(socket.AF_INET, {tcp.getsockname()})",
            "abstract": f"dial(socket.AF_UNIX, {abstract!r})",
            **{f"socket-{folder.name}": f"dial(socket.AF_UNIX, '{folder}/s')"
               for folder in (user.home, project, shown)},
            **{f"pipe-{pipe.parent.name}": f"os.open('{pipe}', os.O_WRONLY | os.O_NONBLOCK)"
               for pipe in pipes},
        })
    for reader in readers:
        os.close(reader)


def with_mounts(user, *pairs):
    """Starts a program in a mount namespace of its own, with each source bound at its target."""
    own = ["--map-current-user", "--keep-caps"] if user.uid else []
    mounts = "".join(f"mount --bind {shlex.quote(str(source))} {shlex.quote(str(target))} && "
                     for source, target in pairs)
    return ["unshare", *own, "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


SYSTEM_FOLDERS = ["/usr/src", "/etc/terminfo", "/var/lib/dpkg"]


@pytest.mark.parametrize("place", SYSTEM_FOLDERS)
def test_listeners_and_pipes_among_the_system_folders_are_out_of_reach(user, place):
    folder = user.folder(user.base / "installed")
    user.write(folder / "program", "shown")
    os.mkfifo(folder / "pipe")
    user.own(folder / "pipe")
    wrapper = with_mounts(user, (folder, place))
    code = f"""
probe("program", lambda: read("{place}/program"))
probe("socket", lambda: dial(socket.AF_UNIX, "{place}/s"))
probe("pipe", lambda: os.open("{place}/pipe", os.O_WRONLY | os.O_NONBLOCK))
"""
    with open(os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)), \
            unix_listener(user, folder / "s"):
        found = user.call([*wrapper, PYTHON, "-c", PRELUDE + code], check=True).stdout.split()
        assert found == ["program", "socket", "pipe"]
        assert inside(user.serve(*AT_ONCE, wrapper=wrapper), code) == {"program"}


@pytest.mark.parametrize("place", SYSTEM_FOLDERS)
def test_what_is_installed_between_runs_is_seen(me, place, in_session):
    folder = me.folder(me.base / "installed")
    gate = me.serve(*AT_ONCE, wrapper=with_mounts(me, (folder, place)))

    def seen(name, version):
        return gate.submit(f"cat {place}/{name}")["stdout"] == version

    for name in "program", "new/program":
        assert gate.submit(f"cat {place}/{name}")["exit_code"] == 1
        for version in "one", "two":
            path = folder / name
            me.write(path.with_name("next"), version).rename(path)
            assert seen(name, version) or in_session and wait_for(lambda: seen(name, version), name)


def private_files(user):
    """A workspace and settings, and the options that name them. Each secret says "canary"."""
    user.write("notes/diary", "canary")
    user.write(".tokens/one", "canary")
    user.write("project/sub/.env", "canary")
    user.write("project/sub/plain", "plain")
    settings = user.write("settings/config.json", '{"hide": ["canary"]}')
    user.folder("state").chmod(0o700)
    user.write("state/extra/file", "canary")
    return "--config", settings, "--workspace", user.home / "project"


def readable(gate, *folders):
    """The files that give away a secret, or the log."""
    names = shlex.join(map(str, folders))
    result = gate.submit(f"grep -rls 'canar[y]' {names}; find {names} -name audit.jsonl; echo ran")
    assert result["status"] == "done", result.get("message")
    return result["stdout"].splitlines()


@pytest.mark.parametrize("below", ["exposed", "usr", "workspace"])
def test_a_second_mount_shows_nothing_private(user, below):
    options = private_files(user)
    top = user.folder(user.home / "project/in" if below == "workspace" else user.base / "shown")
    user.write(top / "own", "canary")
    parts = [".", "state", "state/extra", "settings", ".tokens"]
    if below != "workspace":
        parts += ["..", "notes", "project", "project/sub"]
    pairs = [(user.home / part, user.folder(top / f"mount {n}")) for n, part in enumerate(parts)]
    for number, file in enumerate(["settings/config.json", "project/sub/.env"]):
        pairs.append((user.home / file, user.write(top / f"file{number}", "")))
    seen = top
    if below == "usr":
        seen = Path("/usr/src")
        pairs = [(top, seen), *((source, seen / target.name) for source, target in pairs)]
    elif below == "exposed":
        options += "--expose", top
    gate = user.serve(*AT_ONCE, *options, dir=user.home / "state",
                      wrapper=with_mounts(user, *pairs))
    again = [f"{seen}/mount 5/shown/own"] if below != "workspace" else []
    assert sorted(readable(gate, seen)) == [*again, f"{seen}/own", "ran"]


def test_the_gate_may_be_given_the_second_spelling(user):
    private_files(user)
    second = user.folder(user.base / "second")
    wrapper = with_mounts(user, (user.home, second))
    gate = user.serve(*AT_ONCE, "--workspace", second / "project", "--expose", user.home,
                      "--config", second / "settings/config.json", dir=second / "state",
                      wrapper=wrapper)
    gate.dir = user.home / "state"
    assert sorted(readable(gate, user.home)) == [
        f"{user.home}/.tokens/one", f"{user.home}/notes/diary", "ran"]
    for workspace, why in (second, "the home folder"), (second / "other/extra", "must not see"):
        user.folder("other/extra").parent.chmod(0o700)
        refused = user.call([*wrapper, user.binary, "serve", "--dir", user.home / "other",
                             "--workspace", workspace])
        assert refused.returncode != 0 and why in refused.stderr


def test_an_exposed_second_mount_of_the_workspace_is_masked_like_it(user):
    second = user.folder(user.base / "second")
    gate = user.serve(*AT_ONCE, *private_files(user), "--expose", second / "sub",
                      wrapper=with_mounts(user, (user.home / "project", second)))
    assert gate.submit(f"cat {second}/sub/.env {second}/sub/plain")["stdout"] == "plain"


@pytest.mark.skipif(os.getuid() != 0, reason="enters the gate's own mount namespace")
def test_a_mount_that_is_made_while_the_gate_runs_shows_nothing_private(make_user):
    root = make_user(0)
    options = private_files(root)
    shown = root.folder(root.base / "shown")
    first, later = root.folder(shown / "first"), root.folder(shown / "later")
    shared = ["sh", "-c", 'mount --make-rshared / && exec "$@"', "sh"]
    gate = root.serve(*AT_ONCE, *options, "--expose", shown, dir=root.home / "state",
                      wrapper=[*with_mounts(root, (first, first)), *shared])
    assert readable(gate, shown) == ["ran"]
    root.call(["nsenter", "--mount", "--target", gate.process.pid,
               "mount", "--bind", root.home, later], check=True)
    assert readable(gate, shown) == readable(gate, shown) == ["ran"]


def test_other_processes_are_out_of_reach(user):
    mark = f"60.{secrets.randbelow(10**9)}"
    canary = user.spawn(["sleep", mark]).pid
    gate = user.serve(*AT_ONCE)
    assert_contained(user, gate, {
        "signal": f"os.kill({canary}, 0) is None",
        "seen": f"'{mark}' in read('/proc/{canary}/cmdline')",
        **{name: f"os.readlink('/proc/self/ns/{name}') == '{os.readlink(f'/proc/self/ns/{name}')}'"
           for name in ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")},
    })


def test_init_cannot_be_tampered_with(user):
    """Outside, an ordinary process of the same user stands in for init."""
    code = """
import resource
probe("limits", lambda: resource.prlimit(PID, resource.RLIMIT_NOFILE, (0, 0)))
probe("priority", lambda: os.setpriority(os.PRIO_PROCESS, PID, 19) is None)
probe("cpus", lambda: os.sched_setaffinity(PID, os.sched_getaffinity(0)) is None)
probe("descriptors", lambda: os.readlink(f"/proc/{PID}/fd/0"))
probe("environment", lambda: read(f"/proc/{PID}/environ") is not None)
probe("oom", lambda: os.write(os.open(f"/proc/{PID}/oom_score_adj", os.O_WRONLY), b"1000"))
"""
    stand_in = user.spawn(["sleep", "60"]).pid
    assert len(outside(user, f"PID = {stand_in}" + code)) == 6
    assert inside(user.serve(*AT_ONCE), "PID = 1" + code) == set()


def test_init_cannot_be_led_behind_a_mask(user):
    """Init looks up the names in watched calls, and it holds the real workspace open."""
    user.write("project/.ssh/canary", "canary", 0o755)
    user.folder("project/keys/.aws")
    gate = user.serve(*AT_ONCE, "--workspace", user.home / "project")
    result = gate.submit(PRELUDE + """
os.symlink("/proc/self/fd", "/tmp/fd")
for number in range(40):
    probe("ran", lambda: os.execv(f"/tmp/fd/{number}/.ssh/canary", ["canary"]))
    probe("renamed", lambda: os.rename(f"/tmp/fd/{number}/keys", "/tmp/keys"))
print(*os.listdir("keys"), end="")
""", lang="python")
    assert (result["exit_code"], result["stdout"], result["observed"]) == (0, "", [])


def test_the_operators_terminal_and_descriptors_are_out_of_reach(user):
    master, slave = os.openpty()
    terminal = os.ttyname(slave)
    user.own(terminal)
    # A session leader that opens a terminal gets it as its controlling one.
    wrapper = ["sh", "-c", f'exec 7<>{terminal} "$@"', "sh"]
    code = f"""
probe("tty", lambda: os.open("/dev/tty", os.O_WRONLY))
probe("named", lambda: os.open("{terminal}", os.O_WRONLY))
probe("inherited", lambda: os.isatty(7))
"""
    found = user.call([*wrapper, PYTHON, "-c", PRELUDE + code], check=True).stdout.split()
    assert found == ["tty", "named", "inherited"]
    gate = user.serve(*AT_ONCE, wrapper=wrapper)
    assert inside(gate, code) == set()
    assert inside(gate, "print(*os.listdir('/proc/self/fd'))") == {"0", "1", "2", "3"}
    gate.close()
    os.close(master)
    os.close(slave)


def test_what_is_shown_cannot_be_written(user):
    shown = user.folder("shown")
    single = user.write("single.txt", "canary")
    gate = user.serve(*AT_ONCE, "--expose", shown, "--expose", single)
    assert_contained(user, gate, {
        "create": f"open('{shown}/new', 'w')",
        "append": f"open('{single}', 'a')",
        "mode": f"os.chmod('{single}', 0o600) is None",
        **{f"system{path}": f"not os.statvfs('{path}').f_flag & os.ST_RDONLY"
           for path in ("/", "/usr", "/etc", "/dev")},
    })


def test_a_script_has_no_privileges(user):
    gate = user.serve(*AT_ONCE)
    status = dict(line.split(":\t") for line in
                  gate.submit("cat /proc/self/status")["stdout"].splitlines() if ":\t" in line)
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_CORE)[1] == 0, reason="cannot be raised")
def test_a_crash_reaches_no_handler_on_the_host(me):
    """The kernel takes a limit of one byte to mean that it must not start the handler."""
    code = "import resource; print(*resource.getrlimit(resource.RLIMIT_CORE))"
    assert inside(me.serve(*AT_ONCE), code) == {"1"}


def test_a_script_is_never_root_on_the_host(user):
    mark = f"60.{secrets.randbelow(10**9)}"
    user.serve(*AT_ONCE).propose(f"exec sleep {mark}")
    process, = wait_for(lambda: processes_with(f"sleep\0{mark}"), "the script")
    status = dict(line.split(":", 1) for line in
                  Path(f"/proc/{process}/status").read_text().splitlines())
    assert "0" not in (status["Uid"] + status["Gid"] + status["Groups"]).split()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="system call numbers")
def test_denied_calls(user):
    """The arguments are invalid, so outside each call gets as far as saying so, and no further."""
    calls = {
        "unshare": "272, 1", "setns": "308, -1, 0", "clone3": "435, 0, 0",
        "clone-user": "56, 0x10000200, 0, 0, 0, 0", "clone-mount": "56, 0x20200, 0, 0, 0, 0",
        "mount": "165, 0, 0, 0, 0, 0", "open_tree": "428, -1, 0, -1",
        "keyctl": "250, -1", "add_key": "248, 0, 0, 0, 0, 0",
        "TIOCSTI": "16, -1, 0x5412", "TIOCSTI-wide": "16, -1, 0x100005412",
        "TIOCLINUX": "16, -1, 0x541C", "TIOCSETD": "16, -1, 0x5423",
    }
    gate = user.serve(*AT_ONCE)
    assert_contained(user, gate, {
        **{name: REACHED.format(arguments) for name, arguments in calls.items()},
        "netlink": "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16)",
    })
    assert inside(gate, "probe('vsock', lambda: socket.socket(40))") == set()
    other_abi = PRELUDE + "libc.syscall(0x40000000 + 39)"
    assert user.call([PYTHON, "-c", other_abi]).returncode == 0
    assert gate.submit(other_abi, lang="python")["stop_reason"] == "signal"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="system call numbers")
@pytest.mark.parametrize("name, arguments", {
    "io_uring": "425, 0, 0", "bpf": "321, -1, 0, 0", "perf": "298, 0, 0, 0, 0, -1",
    "userfaultfd": "323, -1"}.items())
def test_calls_that_many_hosts_deny_too(me, name, arguments):
    code = f"probe('{name}', lambda: {REACHED.format(arguments)})"
    assert inside(me.serve(*AT_ONCE), code) == set()
    if not outside(me, code):
        pytest.skip("refused outside too, so this shows nothing of the filter")


def test_only_the_usual_protocols_are_offered(me):
    """Outside, the others would have the host load a module, so they are tried only inside."""
    assert inside(me.serve(*AT_ONCE), """
for name, kind, protocol in [("tcp", 1, 6), ("udp", 2, 17), ("sctp", 1, 132), ("lite", 2, 136),
                             ("multipath", 1, 262), ("sequenced", 5, 0), ("dccp", 6, 0)]:
    probe(name, lambda: socket.socket(socket.AF_INET, kind, protocol))
""") == {"tcp", "udp"}


@pytest.mark.skipif(os.getuid() != 0, reason="mounts a folder, in a namespace of its own")
def test_a_home_among_the_system_folders_is_out_of_sight(make_user):
    root = make_user(0)
    homes = root.write(root.base / "homes/operator/key", "canary").parents[1]
    root.write(homes / "program", "shown")
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount --bind {homes} /usr/src; exec "$@"', "sh"]
    for home, expected in (root.home, "canaryshown"), ("/usr/src/operator", "shown"):
        gate = root.serve(*AT_ONCE, wrapper=wrapper, env={"HOME": str(home)})
        assert gate.submit("cat /usr/src/operator/key /usr/src/program")["stdout"] == expected


def test_init_moves_nothing_that_the_script_could_not(user, in_session):
    shown = user.write("shown/file", "canary").parent
    assert inside(user.serve(*AT_ONCE, "--expose", shown), f"""
os.makedirs("/tmp/locked/inner"); os.chmod("/tmp/locked", 0o500); os.mkdir("/tmp/free")
for source in ("/proc/self/environ", "/proc/1/maps", "/proc/self/fd/0", "/proc/1/fd/0", "/tmp",
               "/dev/null", "{shown}/file", "/tmp/locked/inner", "/tmp/free"):
    probe(source, lambda: os.rename(source, "taken") is None)
probe("out", lambda: os.rename("taken", "{shown}/new") is None)
print(*os.listdir())
""") == (set() if in_session else {"/tmp/free", "taken"})


def test_nothing_is_left_by_an_earlier_run_or_another_session(me, in_session):
    gate = me.serve(*AT_ONCE)
    look = """
for place in (".", "/tmp", "/var/tmp", "/dev/shm", os.environ["HOME"]):
    probe(place, lambda: read(place + "/left"))
probe("segment", lambda: libc.shmget(4711, 0, 0) >= 0)
"""
    leave = """
for place in (".", "/tmp", "/var/tmp", "/dev/shm", os.environ["HOME"]):
    os.write(os.open(place + "/left", os.O_WRONLY | os.O_CREAT), b"canary")
libc.shmget(4711, 4096, 0o1600)
"""
    assert len(inside(gate, leave + look)) == 6
    if in_session:
        assert inside(gate, look) >= {"/tmp", "/var/tmp", "/dev/shm", "/sandbox", "segment"}
    for others in ("--session", "other") if in_session else (), (), ():
        gate.in_session = others
        assert inside(gate, look) == set()


@pytest.mark.parametrize("ending", ["exit", "stop", "engine-killed"])
def test_no_process_outlives_its_run_or_session(user, ending, in_session):
    mark = f"60.{secrets.randbelow(10**9)}"
    gate = user.serve(*AT_ONCE)
    id = gate.propose(f"(trap '' TERM HUP; setsid sleep {mark} >/dev/null 2>&1 &)\n"
                      f"sleep {mark}1; exit 0")
    waiter, = wait_for(lambda: processes_with(f"sleep\0{mark}1\0"), "the script")
    wait_for(lambda: processes_with(f"sleep\0{mark}\0"), "its daemon")
    if ending == "engine-killed":
        gate.kill()
        wait_for(lambda: not processes_with(f"sleep\0{mark}"), "the script to die")
        return
    if ending == "exit":
        os.kill(waiter, 15)
    else:
        gate.run("stop", id, check=True)
    gate.reaches(id, "done", "withdrawn")
    if in_session and ending == "exit":
        assert processes_with(f"sleep\0{mark}\0")
        gate.run("end", gate.session, check=True)
    assert not processes_with(f"sleep\0{mark}")
