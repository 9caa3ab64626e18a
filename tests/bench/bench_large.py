"""What large files cost: a folder that is too large to copy, and a small edit of a large file."""

import os
import subprocess

from drafts import output, serve
from measure import bench_user, medians, ms, row, seconds, table

GIGABYTES = int(os.environ.get("BENCH_GIGABYTES", "3"))
SHARD = 8 << 20


def stored(gate, folder="."):
    used = subprocess.run(["du", "-sk", gate.dir / folder], capture_output=True, check=True)
    return int(used.stdout.split()[0])


def large_folder(user):
    top = user.folder("large")
    user.write(top / "main.py", "print(1)\n")
    data = user.folder(top / "data")
    shard = os.urandom(SHARD)
    for number in range((GIGABYTES << 30) // SHARD):
        (data / f"shard-{number}").write_bytes(shard)
    for number in range(10_000):
        (user.folder(data / f"labels-{number // 100}") / f"{number}.txt").write_text(f"{number}\n")
    subprocess.run(["sync", "-f", top], check=True)
    gate = serve(user, top, "--changes", "keep")
    read = "cat data/shard-* >/dev/null"

    def after_an_edit():
        (data / "new").write_text("1")
        (data / "new").rename(data / "saved")
        output(gate, ":")

    table(f"A folder of {GIGABYTES} GB, with 10,000 small files besides", "what", "cost")
    row("the first command", ms(seconds(lambda: output(gate, ":"))))
    row("the draft on disk", f"{stored(gate, 'drafts'):,} KiB")
    small = serve(user, user.folder("small"), "--changes", "keep")
    later, usual = medians(lambda: output(gate, ":"), lambda: output(small, ":"), runs=20)
    (edited,) = medians(after_an_edit, runs=20)
    row("a later command", ms(later))
    row("the same in an empty workspace", ms(usual))
    row("the same after a save in the folder", ms(edited))
    inside, direct = medians(lambda: output(gate, read),
                             lambda: subprocess.run(read, shell=True, cwd=top, check=True), runs=3)
    row("reading all of it, against no sandbox", f"{inside / direct:.2f}×")


def small_edit(user):
    table("Appending 2 bytes to a file of 50 MB, kept", "file", "took", "held changes and log")
    contents = {"text": b"0123456789abcde\n" * 3_125_000, "binary": os.urandom(50_000_000)}
    for name, content in contents.items():
        top = user.folder(name)
        (top / "file").write_bytes(content)
        gate = serve(user, top, "--changes", "keep")
        output(gate, ":")
        before = stored(gate) - stored(gate, "drafts")
        took = seconds(lambda: output(gate, "echo x >>file"))
        row(name, ms(took), f"{stored(gate) - stored(gate, 'drafts') - before:,} KiB")


for case in large_folder, small_edit:
    with bench_user() as someone:
        case(someone)
