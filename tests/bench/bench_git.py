"""What Git costs in a session, by the number of tracked files."""

import subprocess
from typing import Any

from measure import bench_user, make_project, medians, ms, row, seconds, spawner, table

COMMANDS = (":", "git status", "echo x >>package-0/module-0/file-0.py; git commit -qam x")


def time_commands(user: Any, size: int) -> None:
    top = make_project(user, size, "repository")
    user.call(["sh", "-ec", "git init -q; git add -A; git commit -qm first; git gc -q; "
               "sleep 1; git status"], cwd=top, check=True, timeout=None)
    twin = top.with_name(f"twin-{size}")
    subprocess.run(["cp", "-a", top, twin], check=True)
    gate = user.serve("--workspace", top, "--approve", "all", "--git", "--sessions", "--changes",
                      "keep")
    submit = [user.binary, "submit", "--dir", gate.dir, "--session", "s", "--lang", "sh", "-c"]
    row(f"{size:,}", "the first, with the copy", ms(seconds(spawner([*submit, ":"], user.env))), "")
    row(f"{size:,}", "the first `git status`",
        ms(seconds(spawner([*submit, "git status"], user.env))), "")
    for code in COMMANDS:
        times = medians(spawner([*submit, code], user.env),
                        spawner(["sh", "-c", f"cd {twin}; {code}"], user.env), runs=7, pause=0.2)
        row(f"{size:,}", f"`{code.rpartition('; ')[2]}`", *map(ms, times))


with bench_user() as someone:
    someone.write(".gitconfig", "[user]\nname = A\nemail = a@example.test\n[gc]\nauto = 0\n")
    table("Git in a session", "tracked files", "command", "through the gate, and kept", "directly")
    for count in 500, 50_000:
        time_commands(someone, count)
