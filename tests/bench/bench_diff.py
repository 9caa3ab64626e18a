"""The line diff beside `git diff --no-index`: whole processes that read two files and print."""

import itertools
import random
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from measure import PROGRAMS, medians, ms, row, spawner, table


def source_lines():
    """Real code: Python's own library. Each round through it is made distinct."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    for lap in itertools.count():
        for path in paths:
            for line in path.read_bytes().splitlines():
                yield line + b" #" * (lap * bool(line)) + b"\n"


def edited(lines, spare, share, chance):
    """Each edit removes a line, replaces it or adds one after it."""
    return [new for line in lines for new in (
        [line] if chance.random() > share
        else chance.choice([[], [chance.choice(spare)], [line, chance.choice(spare)]]))]


def cases(count):
    chance = random.Random(count)
    lines = list(itertools.islice(source_lines(), 2 * count))
    code, other = lines[:count], lines[count:]
    yield "code, 1% edited", code, edited(code, other, 0.01, chance)
    yield "code, 20% edited", code, edited(code, other, 0.2, chance)
    yield "unrelated code", code, other
    yield "nothing in common", *([b"%s %d\n" % (side, n) for n in range(count)]
                                 for side in (b"old", b"new"))
    yield "the same lines, shuffled", code, chance.sample(code, count)
    yield "two kinds of line, at random", *(chance.choices([b"0\n", b"1\n"], k=count)
                                            for _ in range(2))


def changed_lines(argv):
    patch = subprocess.run(argv, stdout=subprocess.PIPE).stdout
    return patch.count(b"\n+") + patch.count(b"\n-") - 1


def main():
    table("Line diff", "files", "lines", "signoff", "git", "to git", "lines changed, to git")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("before", "after")]
        commands = [[PROGRAMS / "bench_diff", *paths], ["git", "diff", "--no-index", *paths]]
        for count, runs in (50_000, 9), (500_000, 3):
            for name, *sides in cases(count):
                for path, lines in zip(paths, sides):
                    path.write_bytes(b"".join(lines))
                ours, git = medians(*(spawner(argv, status=1) for argv in commands), runs=runs)
                size = changed_lines(commands[0]) / changed_lines(commands[1])
                row(name, f"{count:,}", ms(ours), ms(git), f"{ours / git:.2f}×", f"{size:.2f}×")


if __name__ == "__main__":
    main()
