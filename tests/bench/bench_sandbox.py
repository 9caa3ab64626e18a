"""What a Python program pays for running in the sandbox, with observation on."""

import statistics
from pathlib import Path

from harness import Gate, User
from measure import bench_user, ms, row, table

PYTHON = "/usr/bin/python3"
RUNS = 7
# Each program times its own work, so starting up and reviewing changes are left out.
TIMED = "import time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)\n"
COMPUTE = "sum(number * number % 7 for number in range({}))"
FILES = """
for number in range({0}):
    with open(f"file-{{number}}", "w") as file:
        file.write("x" * 1000)
for number in range({0}):
    with open(f"file-{{number}}") as file:
        file.read()
"""
PROGRAMS = "import subprocess\nfor _ in range({}): subprocess.run('/usr/bin/true')"
WORK = [
    ("CPU-bound, {:,} steps", COMPUTE, 2_000_000),
    ("{:,} files written and read", FILES, 10_000),
    ("{:,} programs started", PROGRAMS, 100),
]


def bare(user: User, code: str) -> float:
    folder: Path = user.folder("bare")
    taken = float(user.call([PYTHON, "-c", code], cwd=folder, check=True).stdout)
    user.call(["rm", "-r", folder], check=True)
    return taken


def sandboxed(gate: Gate, code: str) -> float:
    return float(gate.submit(code, lang="python", timeout=300)["stdout"])


def main() -> None:
    table("Python in the sandbox", "work", "no sandbox", "signoff", "ratio")
    with bench_user() as user:
        gate = user.serve("--approve", "all", "--changes", "discard",
                          "--workspace", user.folder("project"))
        for title, program, usual in WORK:
            for size in (usual, usual * 10):
                code = TIMED.format(program.format(size))
                pairs = [(bare(user, code), sandboxed(gate, code)) for _ in range(RUNS)]
                outside, inside = map(statistics.median, zip(*pairs))
                row(title.format(size), ms(outside), ms(inside), f"{inside / outside:.2f}×")


if __name__ == "__main__":
    main()
