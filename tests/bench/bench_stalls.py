"""How long one large request holds up everyone else. The limit is 50 ms."""

import json
import socket
import subprocess
import threading
import time

from measure import bench_user, ms, row, seconds, table

LIMIT = 0.05


class Bystander(threading.Thread):
    """Asks the engine a trivial question every millisecond, and notes the slowest answer."""

    def __init__(self, gate):
        super().__init__()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(gate.dir / "control"))
        self.answers = self.socket.makefile("rb")
        self.slowest = 0
        self.stopping = False

    def ask(self):
        self.socket.sendall(b'{"operation": "standing", "tag": 1}\n')
        assert b'"error"' not in self.answers.readline()

    def run(self):
        while not self.stopping:
            self.slowest = max(self.slowest, seconds(self.ask))
            time.sleep(0.001)


def measure(title, gate, work):
    """`work` leaves anything heavy to other processes, so as not to hold the bystander up."""
    bystander = Bystander(gate)
    bystander.start()
    took = seconds(work)
    time.sleep(0.5)  # the engine may still be tidying up
    bystander.stopping = True
    bystander.join()
    row(title, ms(took), ms(bystander.slowest), "yes" if bystander.slowest <= LIMIT else "**no**")


def quietly(gate, *words):
    return lambda: gate.run(*words, stdout=subprocess.DEVNULL, check=True, timeout=600)


def held(gate, id):
    while f"{id:10} held" not in gate.run("list", check=True).stdout:
        time.sleep(0.2)


def large_file(user):
    gate = user.serve("--approve", "all", "--workspace", user.folder("large"))

    def run():
        gate.propose("head -c 400000000 /dev/urandom > data", "--id", "large")
        held(gate, "large")

    measure("a run that writes 400 MB", gate, run)
    measure("`show --file` of it", gate, quietly(gate, "show", "large", "--file", "data"))
    measure("`keep` of it", gate, quietly(gate, "keep", "large"))


def many_files(user):
    project = user.folder("many")
    gate = user.serve("--approve", "all", "--workspace", project)
    code = ("import os\nfor d in range(3000):\n    os.makedirs(f'all/{d}')\n"
            "    for f in range(29): open(f'all/{d}/{f}.txt', 'w').write(f'{d} {f}\\n')\n")
    proposer = []

    def run():
        proposer.append(gate.start("submit", "--id", "many", "--lang", "python", "-c", code))
        held(gate, "many")

    def keep():
        quietly(gate, "keep", "many")()
        assert proposer[0].wait() == 0

    def rename():
        (project / "all").rename(project / "renamed")
        quietly(gate, "submit", "--lang", "sh", "-c", "test -d renamed")()

    measure("a result with 90,000 new files", gate, run)
    measure("`show` of it", gate, quietly(gate, "show", "many"))
    measure("`keep` of it", gate, keep)
    measure("`wait` for it afterwards", gate, quietly(gate, "wait", "many", "--json"))
    measure("renaming their folder in the workspace, then a run", gate, rename)
    (project / "renamed").rename(project / "all")
    other = user.serve("--approve", "all")
    measure("a proposal with those files as inputs", other,
            quietly(other, "submit", "--input", project / "all", "--lang", "sh", "-c", ":"))
    measure("`undo` of the keep", gate, quietly(gate, "undo", "many"))


def long_line(user):
    gate = user.serve("--approve", "all")
    proposal = {"id": "long", "language": "sh", "code": ":", "inputs": {"a": "row\n" * 6_000_000}}
    line = user.write("line.json", json.dumps(proposal) + "\n")

    def send():
        user.call(["sh", "-c", 'cat "$0" > "$1"', line, gate.inbox], check=True)
        quietly(gate, "wait", "long")()

    measure("a 30 MB line of JSON on the pipe", gate, send)


def prune(user):
    gate = user.serve("--dry-run")
    lines = (json.dumps({"language": "sh", "code": f"echo {number} " + "x" * 5000}) + "\n"
             for number in range(10_000))
    gate.pipe("".join(lines))
    gate.submit(":")
    measure("a prune of 10,000 blobs", gate, quietly(gate, "log", "prune", "--older-than", "1ms"))


def main():
    table("One request's hold on the others", "request", "took", "longest wait of another",
          "within 50 ms")
    for case in large_file, many_files, long_line, prune:
        with bench_user() as user:
            case(user)


if __name__ == "__main__":
    main()
