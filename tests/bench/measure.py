"""What the benchmarks share: a user to run as, timing side by side, and Markdown tables."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import CHECKOUT, User

BINARY = Path(os.environ.get("SIGNOFF_BINARY", CHECKOUT / "build" / "signoff"))
PROGRAMS = BINARY.parent / "tests" / "bench"


@contextlib.contextmanager
def bench_user():
    """The current user, with a fresh home folder on disk."""
    base = tempfile.mkdtemp(prefix="signoff-bench-", dir="/var/tmp")
    os.chmod(base, 0o755)
    user = User(BINARY, base, os.getuid())
    try:
        yield user
    finally:
        user.close()
        subprocess.run(["rm", "-rf", base], check=True)


def make_project(user, count, name="project"):
    top = user.folder(f"{name}-{count}")
    for i in range(count):
        folder = top / f"package-{i // 500}" / f"module-{i // 20}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file-{i}{('.py', '.json', '.md', '')[i % 4]}").write_text(f"{i}\n" * 100)
    (top / ".env").write_text("A=1\n")
    subprocess.run(["sync", "-f", top], check=True)
    return top


def spawner(argv, env=None, status=0):
    """A function that runs the command as cheaply as Python can, and checks its exit status."""
    argv = [str(word) for word in argv]
    env = dict(env or os.environ)
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]

    def run():
        _, ended = os.waitpid(os.posix_spawnp(argv[0], argv, env, file_actions=quiet), 0)
        assert os.waitstatus_to_exitcode(ended) == status, argv

    return run


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works, runs=5, pause=0.0):
    """Each function's median time in seconds. They take turns, after one turn to warm up."""
    times = [[] for _ in works]
    for _ in range(runs + 1):
        for work, taken in zip(works, times):
            time.sleep(pause)
            taken.append(seconds(work))
    return [statistics.median(taken[1:]) for taken in times]


def ms(time_in_seconds):
    amount = time_in_seconds * 1000
    return f"{amount:.2f} ms" if amount < 10 else f"{amount:,.0f} ms"


def table(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
