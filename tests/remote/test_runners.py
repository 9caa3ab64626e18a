"""Jobs through a real sshd and a real single-node Slurm, both started here. See run.sh."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from drafts import output
from harness import wait_for
from test_remote import find_process, rare_seconds, start_sleeper

JOBS = 50
SLURM_SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def ports():
    """Two ports that the kernel picks. They stay bound, so it gives them to no one else."""
    with ExitStack() as stack:
        holders = [stack.enter_context(socket.socket()) for _ in range(2)]
        for holder in holders:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield [holder.getsockname()[1] for holder in holders]


def start_server(root, *argv):
    with open(root.base / f"{Path(argv[0]).name}.txt", "w") as log:
        root.spawn(argv, stdout=log, stderr=log)


def start_sshd(root, me, ports):
    port = ports[0]
    for user in (root, me):
        user.call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    start_server(root, "/usr/sbin/sshd", "-De", "-f", os.devnull, "-h", root.home / "key",
                 f"-oListenAddress=127.0.0.1:{port}", f"-oAuthorizedKeysFile={me.home}/key.pub",
                 "-oStrictModes=no", "-oPasswordAuthentication=no")
    known = me.write("known_hosts", f"[127.0.0.1]:{port} {(root.home / 'key.pub').read_text()}")
    ssh = f"ssh -F none -p {port} -i {me.home}/key -oUserKnownHostsFile={known} 127.0.0.1"
    wait_for(lambda: me.call([*ssh.split(), "true"]).returncode == 0, "sshd")
    return ssh


def start_slurm(root, me, ports):
    folder = root.folder("slurm")
    settings = root.write("slurm.conf", SLURM_SETTINGS.format(folder=folder, ports=ports))
    root.env["SLURM_CONF"] = me.env["SLURM_CONF"] = str(settings)
    key = root.write("munge.key", os.urandom(128), 0o600)
    start_server(root, "/usr/sbin/munged", "--foreground", "--force", f"--key-file={key}",
                 f"--socket={folder}/munge.socket", f"--pid-file={folder}/munge.pid",
                 f"--seed-file={folder}/munge.seed")
    wait_for((folder / "munge.socket").exists, "munged")
    start_server(root, "/usr/sbin/slurmctld", "-D")
    start_server(root, "/usr/sbin/slurmd", "-D")
    wait_for(lambda: me.call(["sinfo", "-ho", "%t"]).stdout == "idle\n", "Slurm")
    return "srun"


@pytest.fixture(params=[start_sshd, start_slurm], ids=["ssh", "slurm"])
def serve(request, make_user, me, ports):
    root = make_user(0)
    way = request.param(root, me, ports)
    runner = f"{way} env TMPDIR={me.folder('spool')} {me.binary} worker"
    yield lambda *options: me.serve("--approve", "all", "--jobs", 4, "--runner", runner, *options)
    for server in reversed(root.processes):
        server.terminate()
        server.wait()


def worker_above(process):
    """The worker is the one ancestor that runs `signoff worker`."""
    while Path(f"/proc/{process}/cmdline").read_bytes().split(b"\0")[1:2] != [b"worker"]:
        process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return process


def test_fifty_jobs_and_a_worker_killed_midway(me, serve):
    gate = serve("--changes", "keep")

    def job(number):
        data = me.write(f"in-{number}/data", os.urandom(100000))
        out = me.folder(f"out-{number}")
        result = gate.submit(f"cp data copy; echo {number}", "--input", data, "--out", out)
        assert (result["status"], result["stdout"]) == ("done", f"{number}\n"), result
        assert (out / "copy").read_bytes() == data.read_bytes()

    id, word = start_sleeper(gate)
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(job, number) for number in range(JOBS)]
        jobs[JOBS // 2].result()
        os.kill(worker_above(find_process(word)), signal.SIGKILL)
        for started in jobs:
            started.result()
    assert "worker was lost" in gate.reaches(id, "error", "done")["message"]
    assert not find_process(word)
    assert not list((me.home / "spool").iterdir())


def test_a_workspace_goes_and_its_changes_get_a_second_look(me, serve):
    data = me.write("project/data", os.urandom(20 << 20))
    me.write("project/.env", "secret")
    gate = serve("--workspace", data.parent)
    id = gate.propose("ls -A; cp data copy", cwd=data.parent)
    assert gate.reaches(id, "held", "error", "done")["stdout"] == "data\n"
    gate.run("keep", id, check=True)
    assert data.with_name("copy").read_bytes() == data.read_bytes()


def test_a_session_keeps_its_worker_and_gets_another_when_that_is_lost(me, serve):
    data = me.write("project/data", os.urandom(20 << 20))
    gate = serve("--workspace", data.parent, "--sessions", "--changes", "keep")
    word = rare_seconds()
    output(gate, f"sleep {word} & echo $! >/tmp/pid; cp data copy")
    assert data.with_name("copy").read_bytes() == data.read_bytes()
    me.write(data, "edited\n")
    assert output(gate, "kill -0 $(cat /tmp/pid); cat data") == "edited\n"
    os.kill(worker_above(find_process(word)), signal.SIGKILL)
    wait_for(lambda: "worker was lost" in gate.printed(), "the loss to be noticed")
    assert output(gate, "ls . /tmp") == ".:\ncopy\ndata\n\n/tmp:\n"
    gate.run("end", "s", check=True)
    wait_for(lambda: not list((me.home / "spool").iterdir()), "the worker to clear up")


def test_cancellation_and_the_engines_death_reach_the_worker(serve):
    gate = serve()
    id, word = start_sleeper(gate)
    gate.run("stop", id, check=True)
    assert gate.reaches(id, "done", "error")["stop_reason"] == "cancelled"
    assert not find_process(word)
    _, word = start_sleeper(gate)
    gate.kill()
    wait_for(lambda: not find_process(word), "the script to end")


@pytest.mark.parametrize("serve", [start_sshd], ids=["ssh"], indirect=True)
def test_a_worker_that_falls_silent_is_given_up(serve):
    gate = serve()
    id, word = start_sleeper(gate)
    worker = worker_above(find_process(word))
    os.kill(worker, signal.SIGSTOP)
    result = gate.json("wait", id, timeout=110)
    os.kill(worker, signal.SIGCONT)
    assert result["status"] == "error" and "stopped answering" in result["message"]
    wait_for(lambda: not find_process(word), "the script to end")
