"""What it costs to carry a script, inputs and kept files between a proposer and the gate."""

import random

from measure import bench_user, medians, ms, row, spawner, table

MB = 1_000_000


def script_of(size):
    words = random.Random(size)
    lines = (f"total_{words.randrange(1000)}={words.randrange(10**9)}  # a step\n"
             for _ in range(size // 20))
    return "".join(lines)[:size].rsplit("\n", 1)[0] + "\n"


def main():
    with bench_user() as user:
        gate = user.serve("--approve", "all", "--changes", "keep")

        def command(*words):
            return spawner([user.binary, *words, "--dir", gate.dir], user.env)

        def compare(work, ours, peer, theirs, runs=5):
            ours, theirs = medians(ours, theirs, runs=runs, pause=0.02)
            row(work, ms(ours), peer, ms(theirs), f"{ours / theirs:.1f}×")

        table("The pipe", "work", "signoff", "peer", "peer's time", "ratio")
        done = gate.submit(":")["id"]
        compare("`wait` for a finished run: a call and its reply", command("wait", done),
                "`signoff --version`", spawner([user.binary, "--version"]), runs=200)
        for size in (MB // 10, MB):
            script = user.write("job.sh", script_of(size))
            compare(f"`submit` a {size / MB:g} MB script", command("submit", script),
                    "`bash` on it", spawner(["bash", script]), runs=15)
        for size in (10, 100):
            data = user.write("data", random.Random(size).randbytes(size * MB))
            copy = spawner(["sh", "-c", 'cp "$0" "$0.copy"; sync "$0.copy"; sha256sum "$0"', data])
            peer = "`cp`, `sync` and `sha256sum`"
            send = command("submit", "--lang", "sh", "-c", ":", "--input", data)

            def send_new():
                """The gate stores the same bytes only once."""
                with open(data, "r+b") as file:
                    file.write(random.randbytes(16))
                send()

            compare(f"`submit` with a {size} MB input", send_new, peer, copy)
            kept = gate.submit(f"head -c {size * MB} /dev/urandom > data")["id"]
            compare(f"`wait --out` for {size} MB of kept files",
                    command("wait", kept, "--out", user.home / "out"),
                    "`cp`", spawner(["cp", "--remove-destination", data, f"{data}.copy"]))


if __name__ == "__main__":
    main()
