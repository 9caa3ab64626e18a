"""What a draft costs: to make, to open again, for each command, and for a save to show in it."""

import statistics
import subprocess

from measure import PROGRAMS, bench_user, make_project, ms, row, seconds, table

FILE = "package-0/module-0/file-0.py"


def time_draft(user, state, top, kind):
    subprocess.run(["sync", "-f", top], check=True)
    done = subprocess.run([PROGRAMS / "bench_draft", state, top, FILE, kind], env=user.env,
                          check=True, stdout=subprocess.PIPE)
    return [float(word) / 1000 for word in done.stdout.split()]


def time_copy(top, copy):
    subprocess.run(["sync", "-f", top], check=True)
    return seconds(lambda: subprocess.run(["cp", "-a", top, copy], check=True))


with bench_user() as someone:
    table("A draft", "files", "first draft", "`cp -a`", "ratio", "later start",
          "a command, no change", "a command, one edit", "a save shows")
    for size in 10, 50_000:
        project = make_project(someone, size)
        states = [someone.folder(f"state-{size}-{turn}") for turn in range(3)]
        turns = [(*time_draft(someone, state, project, "start"), time_copy(project, state / "copy"))
                 for state in states]
        first, copy = map(statistics.median, zip(*turns))
        start = statistics.median(time_draft(someone, state, project, "start")[0]
                                  for state in states)
        _, *later = time_draft(someone, states[0], project, "all")
        row(f"{size:,}", ms(first), ms(copy), f"{first / copy:.2f}×", ms(start), *map(ms, later))
