"""What a workspace costs: by its size, and by the size of a change."""

import itertools
import statistics
import subprocess

from measure import bench_user, make_project, medians, ms, row, seconds, spawner, table

FILL = """
import os
for i in range(%d):
    os.makedirs(f"made/{i // 50}", exist_ok=True)
    open(f"made/{i // 50}/{i}.py", "w").write(f"value = {i}\\n" * 200)
"""


def by_workspace_size(user):
    table("A one-file edit, kept", "files in the workspace", "gate start", "edit", "against 10")
    sizes, starts, edits = (10, 5_000, 50_000), [], []
    for size in sizes:
        options = "--workspace", make_project(user, size), "--approve", "all", "--changes", "keep"
        starts.append(seconds(lambda: user.serve(*options)))
        edits.append(spawner([user.binary, "submit", "--dir", user.gates[-1].dir, "--lang", "sh",
                              "-c", "echo x >>package-0/module-0/file-0.py"], user.env))
    times = medians(*edits, runs=60, pause=0.02)
    for size, start, time in zip(sizes, starts, times):
        row(f"{size:,}", ms(start), ms(time), f"{time / times[0]:.2f}×")


def time_change(user, gate, top, code):
    held = []
    timed = [seconds(lambda: held.append(
        gate.reaches(gate.propose(code, lang="python"), "held")["id"]))]
    timed.append(seconds(lambda: gate.run("keep", held[0], check=True)))
    timed.append(seconds(lambda: user.call(["sh", "-c", "cp -a made ../copy && sync -f ../copy"],
                                           cwd=top, check=True)))
    timed.append(seconds(lambda: gate.run("undo", held[0], check=True, timeout=None)))
    timed.append(seconds(lambda: subprocess.run(["rm", "-r", top.parent / "copy"], check=True)))
    return timed


def by_change_size(user):
    table("Keeping and undoing", "change", "run until held", "keep", "`cp -a` and `sync`", "undo",
          "`rm -r`")
    top = user.folder("changing")
    gate = user.serve("--workspace", top, "--approve", "all")
    large = "import os; os.mkdir('made'); open('made/data', 'wb').write(os.urandom(%d << 20))"
    for name, code in itertools.chain(
            ((f"{count:,} new files", FILL % count) for count in (1_000, 10_000, 50_000)),
            ((f"one file of {size} MB", large % size) for size in (10, 100))):
        turns = [time_change(user, gate, top, code) for _ in range(1 if "50," in name else 3)]
        row(name, *(ms(statistics.median(times)) for times in zip(*turns)))


def with_git(user):
    table("`git status` through the gate", "tracked files", "with `--git`", "directly")
    for size in 500, 5_000:
        top = make_project(user, size, "repository")
        user.call(["sh", "-ec", "git init -q; git add -A; git -c user.name=A -c user.email=a@a "
                   "commit -qm first"], cwd=top, check=True)
        gate = user.serve("--workspace", top, "--approve", "all", "--git")
        gated = [user.binary, "submit", "--dir", gate.dir, "--lang", "sh", "-c", "git status"]
        times = medians(spawner(gated, user.env), spawner(["git", "-C", top, "status"], user.env),
                        runs=20, pause=0.1)
        row(f"{size:,}", *map(ms, times))


with bench_user() as someone:
    by_workspace_size(someone)
    by_change_size(someone)
    with_git(someone)
