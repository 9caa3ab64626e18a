"""Sessions on workers, with local commands as runners. tests/remote has sshd and Slurm."""

import hashlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from drafts import LATER, command, only_gathered, output
from harness import DEADLINE, wait_for
from pipe_support import next_line
from test_remote import WORKER, find_process, meddling, rare_seconds
from trees import hold, kinds, project, texts

KEEP = ("--changes", "keep")
IN_SESSION = ("--session", "s")


def serve(user, top, *options, runner=WORKER):
    return user.serve("--workspace", top, "--sessions", "--approve", "all", "--runner", runner,
                      *options, env={"TMPDIR": str(user.folder("spool"))})


def counted(user):
    """A runner that notes each worker's id, and a function that lists them."""
    starts = user.home / "starts"
    return (f"sh -c 'echo $$ >> {starts}; exec {WORKER}'",
            lambda: [int(word) for word in starts.read_text().split()])


def test_one_worker_keeps_processes_files_and_shell_state(user):
    runner, workers = counted(user)
    top = project(user, {"sub/a": "1\n", "gone": ""})
    gate = serve(user, top, *KEEP, runner=runner)
    output(gate, "sleep 600 & echo $! >/tmp/pid; echo home >~/note; cd sub; export WORD=set")
    user.write(top / ".env", "TOKEN=canary\n")
    user.write(top / "new", "2\n").rename(top / "sub/a")
    (top / "gone").unlink()
    code = "kill -0 $(cat /tmp/pid); cat a ~/note; echo $WORD; ls -A ..; mv a b; cp /inputs/in c"
    result = command(gate, code, "s", "--input", user.write("in", "given\n"))
    assert (result["stdout"], result["stderr"]) == ("2\nhome\nset\nsub\n", "")
    assert texts(top / "sub") == {"b": "2\n", "c": "given\n"} and len(workers()) == 1
    gate.close()
    wait_for(lambda: not list((user.home / "spool").iterdir()), "the worker to clear up")


def test_a_later_commands_traffic_does_not_grow_with_the_workspace(me):
    def traffic(name, count):
        top = me.folder(name)
        for number in range(count):
            me.write(top / f"{number % 10}/{number}", os.urandom(2000))
        logs = [me.home / f"{name}.{way}" for way in ("out", "back")]
        gate = serve(me, top, *KEEP, runner=f"sh -c 'tee {logs[0]} | {WORKER} | tee {logs[1]}'")
        output(gate, ":")
        first = sum(log.stat().st_size for log in logs)
        assert first > count * 2000 > logs[1].stat().st_size - 2000
        me.write(top / "0/0", "edited\n")
        assert output(gate, "tee made <0/0") == "edited\n"
        return sum(log.stat().st_size for log in logs) - first

    assert traffic("large", 1000) < traffic("small", 1) + 2000 < 10000


def test_files_of_every_kind_come_back_and_make_is_right(user):
    top = project(user, {"src": "good\n", "Makefile": "out: src\n\tcp src out\n"})
    gate = serve(user, top, "--scratch", "out")
    held = hold(gate, "echo bad >src; make -s; ln -s /etc link; mkdir shut; echo x >shut/$'\\xff';"
                      "chmod 0 shut/* shut; truncate -s 1M holes", *IN_SESSION)
    assert {"src", "link", "holes", "shut"} <= set(kinds(held))
    gate.run("discard", held["id"], check=True)
    assert output(gate, "make -s; cat out; make -q; ls") == "good\nMakefile\nout\nsrc\n"


def test_more_than_one_piece_travels_each_way(me):
    top = project(me)
    for name in "abc":
        me.write(top / name, name.encode() * (33 << 20))
    gate = serve(me, top, *KEEP)
    output(gate, "for name in a b c; do mv $name $name.moved; done")
    assert {path.name: path.read_bytes() == path.stem.encode() * (33 << 20)
            for path in top.iterdir()} == {f"{name}.moved": True for name in "abc"}


def test_a_worker_that_dies_between_pieces_loses_no_file_that_was_moved(me):
    top = project(me, {"a": "the only copy\n"})
    once = me.write("once", "")
    die = (f"import os\nif 0 < len(data) < 999 and os.path.exists('{once}'):"
           f" os.unlink('{once}'); os._exit(1)")
    gate = serve(me, top, *LATER, runner=meddling(me, die))
    result = gate.submit("head -c 65M /dev/zero >/tmp/b; mv /tmp/b b; mv a c", *IN_SESSION)
    assert "worker was lost" in result["message"]
    assert output(gate, "ls; cat a") == "a\nb\nthe only copy\n"


def test_input_and_ctrl_c_reach_the_command(me):
    gate = serve(me, project(me))
    data = os.urandom(5 << 20)
    words = ["submit", *IN_SESSION, "--lang", "bash", "-c"]
    with me.write("data", data).open("rb") as file:
        done = gate.run(*words, "sha256sum", "--stdin", stdin=file)
    assert done.stdout.split()[0] == hashlib.sha256(data).hexdigest()
    submit = gate.start(*words, "trap 'exit 9' INT; echo ready; while :; do sleep 0.05; done")
    assert next_line(submit.stdout) == "ready\n"
    submit.send_signal(signal.SIGINT)
    assert submit.wait(DEADLINE) == 9


def test_a_path_changed_on_both_ends_is_told_and_neither_version_is_lost(me):
    top = project(me, {"log": ""})
    gate = serve(me, top, *LATER)
    output(gate, ":")
    # The list is empty only after the last exchange, which would take one write without the other.
    wait_for(lambda: not gate.json("sessions")["processes"])
    (copy,) = me.home.glob("spool/*/draft/log")
    copy.write_text("inside\n")
    me.write(top / "log", "outside\n")
    result = command(gate, "cat log /tmp/signoff-conflicts/log")
    assert result["stdout"] == "outside\ninside\n" and "log was changed in" in str(result["notes"])


def test_a_run_with_no_session_has_its_scratch(me):
    top = project(me)
    gate = serve(me, top, "--scratch", "build")
    assert gate.submit("mkdir build; echo built >build/out; sleep 600 &")["changes"] == []
    assert gate.submit("cat build/out; pgrep sleep")["stdout"] == "built\n"


def test_a_commit_on_a_worker_is_kept_and_the_operators_reaches_it(me):
    def git(*words):
        return me.call(["git", *words], cwd=top, check=True).stdout

    me.write(".gitconfig", "[user]\nname = Op\nemail = op@example.test\n")
    top = project(me, {"a": "1\n"})
    for words in ["init", "-q"], ["add", "a"], ["commit", "-qm", "first"]:
        git(*words)
    gate = serve(me, top, "--git")
    assert command(gate, "git status --short; git log --format=%s")["stdout"] == "first\n"
    gate.run("keep", hold(gate, "echo 2 >a; git commit -qam second", *IN_SESSION)["id"], check=True)
    assert git("log", "--format=%s %an") == "second Op\nfirst Op\n" and not git("status", "-s")
    git("commit", "-qm", "third", "--allow-empty")
    code = "git log -1 --format=%s; git status -s; cd /tmp; git config user.name"
    assert output(gate, code) == "third\nOp\n"
    assert gate.submit("git log -1 --format=%s")["stdout"] == "third\n"


def test_commands_overlap_and_one_is_stopped_alone(me):
    top = project(me)
    gate = serve(me, top, *KEEP, "--jobs", "3")
    word = rare_seconds()
    sleeper = gate.propose(f"sleep {word}", *IN_SESSION)
    waiter = gate.propose("until [ -e go ]; do sleep 0.01; done; echo >went", *IN_SESSION)
    wait_for(lambda: find_process(word), "the script")
    gate.run("stop", sleeper, check=True)
    stopped = gate.reaches(sleeper, "done", "error")
    assert stopped["stop_reason"] == "cancelled" and "confirm" not in str(stopped)
    assert not find_process(word)
    output(gate, "echo >go")
    assert gate.reaches(waiter, "done", "error")["exit_code"] == 0
    wait_for(lambda: sorted(texts(top)) == ["go", "went"], "both to be kept")


def test_a_background_process_sees_edits_and_its_writes_come_back(me):
    top = project(me)
    gate = serve(me, top, *LATER)
    output(gate, "(until [ -e edit ]; do sleep 0.01; done; cp edit seen) >/dev/null 2>&1 &")
    me.write(top / "edit", "")
    assert kinds(gate.show(only_gathered(gate))) == {"seen": "added"}


@pytest.mark.parametrize("way", ["end", "stop"])
def test_a_last_write_comes_back_when_the_session_ends_in_order(me, way):
    gate = serve(me, project(me), *LATER)
    word = rare_seconds()
    output(gate, f"mkfifo /tmp/go; (read </tmp/go; echo >last; exec sleep {word}) &>/dev/null &")
    (pipe,) = me.home.glob("spool/*/tmp/go")
    pipe.write_text("\n")
    wait_for(lambda: find_process(word), "the write")
    if way == "end":
        gate.run("end", "s", check=True)
    else:
        gate.close()
        gate.open()
    assert not find_process(word)
    assert kinds(gate.show(only_gathered(gate))) == {"last": "added"}


SERVER = """
import socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read())
socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Echo).serve_forever()
"""


def test_a_server_is_listed_forwarded_and_stopped(me):
    gate = serve(me, project(me, {"server.py": SERVER}))
    output(gate, "python3 server.py &")
    (port,) = wait_for(lambda: gate.json("sessions")["ports"], "the server")
    gate.run("forward", "s", "8000:0", check=True)
    address = ("127.0.0.1", gate.json("sessions")["ports"][0]["forwarded_to"])

    def echo(data):
        with socket.create_connection(address, DEADLINE) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    sent = [os.urandom(size) for size in (0, 1, 3 << 20, 1 << 20)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(echo, sent)) == sent
    gate.run("kill", "s", port["pid"], check=True)
    wait_for(lambda: not gate.json("sessions")["processes"], "the server to end")
    with pytest.raises(ConnectionError), socket.create_connection(address, DEADLINE) as connection:
        connection.recv(1)


def test_a_granted_host_is_reached_for_one_command(me):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        host = f"127.0.0.1:{server.getsockname()[1]}"
        gate = serve(me, project(me), "--allow-host", host)
        id = gate.propose(f"curl -fs {host}", *IN_SESSION, "--host", host)
        with server.accept()[0] as peer:
            assert peer.recv(4096).startswith(b"GET")
            peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")
        assert gate.json("wait", id)["stdout"] == "hello"
        assert command(gate, f"curl -fs {host}")["exit_code"] == 7


def test_a_worker_that_hangs_is_given_up_when_its_command_is_stopped(me):
    runner, workers = counted(me)
    gate = serve(me, project(me), runner=runner)
    word = rare_seconds()
    id = gate.propose(f"sleep {word}", *IN_SESSION)
    wait_for(lambda: find_process(word), "the script")
    os.kill(workers()[0], signal.SIGSTOP)
    gate.run("stop", id, check=True)
    assert "did not confirm" in str(gate.json("wait", id)["notes"])
    wait_for(lambda: not find_process(word))
    assert output(gate, "echo next") == "next\n"


def test_a_lost_worker_leaves_the_draft_whole_and_the_next_command_has_a_new_one(me):
    runner, workers = counted(me)
    gate = serve(me, project(me), *LATER, runner=runner)
    output(gate, "echo unkept >a")
    word = rare_seconds()
    id = gate.propose(f"sleep {word}", *IN_SESSION)
    wait_for(lambda: find_process(word), "the script")
    os.kill(workers()[0], signal.SIGKILL)
    assert "worker was lost" in gate.reaches(id, "error")["message"]
    wait_for(lambda: not find_process(word))
    assert output(gate, "cat a") == "unkept\n" and len(workers()) == 2


def test_a_command_that_waits_for_a_worker_can_be_stopped(me):
    gate = serve(me, project(me), runner="sleep 120")
    id = gate.propose(":", *IN_SESSION)
    gate.reaches(id, "running")
    gate.run("stop", id, check=True)
    assert gate.reaches(id, "done", "error")["stop_reason"] == "cancelled"


@pytest.mark.parametrize("change, words", [
    ("message['version'] = '99.0'", "version mismatch: the worker is signoff 99.0"),
    ("if 'report' in message: message['report']['exit_code'] = 1000", "out of range"),
    ("if 'report' in message: message['variables'] = ['nameless']", "out of range"),
    ("if 'report' in message: message['id'] = 7", "out of turn"),
    ("if 'report' in message: message = {'type': 'inspected'}", "out of turn"),
    ("if 'report' in message: message = {'type': 'status', 'ports': [{'port': -1}]}", "range"),
    ("if message.get('type') == 'changes': message['more'] = True", "over the limit"),
    ("if data: message['attachment'] = 1 << 50", "over the limit"),
    ("data = data.replace(b'aa/bb', b'../bb')", "../bb"),
    ("data = data.replace(b'aa/bb', b'a/bbb')", "out of order"),
])
def test_what_a_worker_sends_is_not_trusted(me, change, words):
    top = project(me)
    gate = serve(me, top, *KEEP, runner=meddling(me, change))
    result = gate.submit("mkdir aa; touch aa/bb", *IN_SESSION)
    assert result["status"] == "error" and words in result["message"]
    assert not list(me.home.glob("**/drafts/*/bb"))
