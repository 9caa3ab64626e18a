"""A long log: starting the engine on it, verifying, searching, exporting and pruning it."""

import itertools
import os
import shutil
import signal
import subprocess
import time

from logs import tail_of, write_chain
from measure import PROGRAMS, bench_user, ms, row, table

SIZES = (100_000, 1_000_000)
SCRIPTS = [
    "ls -la", "make test 2>&1 | tail -5", "grep -rn TODO . | head", "seq 40", "cat /etc/passwd",
    'for name in a b c; do\n  echo "checking $name"\n  test -f "$name.txt" || echo missing\ndone',
    "echo result > out.txt", "echo curl -s https://example.com/data.json", "uname -a", "seq 2000",
]


def real_stories(user):
    """A gate's own records of some everyday commands, and the folder that holds their blobs."""
    gate = user.serve("--approve", "all", "--changes", "discard")
    for number, script in enumerate(SCRIPTS):
        gate.submit(script, "--id", f"copy0-{number}",
                    "--agent", "coder", "--reason", "Look at the state of the project")
    gate.close()
    records = gate.records()
    return gate, records[0], [record for record in records if "id" in record]


def write_log(folder, started, stories, size):
    tails = [tail_of(record) for record in stories]
    copies = (tail.replace(b'"id":"copy0-', b'"id":"copy%d-' % copy, 1)
              for copy in itertools.count() for tail in tails)
    whole = -(-size // len(tails)) * len(tails)
    write_chain(folder / "audit.jsonl", itertools.chain([tail_of(started)],
                                                        itertools.islice(copies, whole)))
    os.sync()


def peak_memory(process):
    status = dict(line.split(":", 1) for line in open(f"/proc/{process.pid}/status"))
    return int(status["VmHWM"].split()[0]) / 1024


def cost(user, *argv):
    """Time and peak memory. GNU time does the measuring, as a child of Python starts as large."""
    start = time.perf_counter()
    done = user.call([shutil.which("time"), "-f", "%M", *argv], stdout=subprocess.DEVNULL,
                     check=True, timeout=None)
    return f"{ms(time.perf_counter() - start)}, {int(done.stderr.split()[-1]) / 1024:.0f} MB"


def start_cost(gate):
    start = time.perf_counter()
    engine = gate.start("serve", stderr=subprocess.STDOUT)
    assert any("ready" in line for line in engine.stdout)
    taken, memory = time.perf_counter() - start, peak_memory(engine)
    engine.send_signal(signal.SIGTERM)
    engine.communicate()
    return f"{ms(taken)}, {memory:.0f} MB"


def measure(user, gate, size):
    log, export = gate.dir / "audit.jsonl", user.home / "export"

    def signoff(*words):
        return cost(user, user.binary, "log", *words, "--dir", gate.dir)

    def jq(program):
        return cost(user, "jq", "-c", program, log) if shutil.which("jq") else "no jq"

    def line(what, ours, peer="", theirs=""):
        row(what, f"{size:,} ({log.stat().st_size / 1e6:.0f} MB)", ours, peer, theirs)

    line("engine start", start_cost(gate), "`wc -l`", cost(user, "wc", "-l", log))
    line("`log verify`", signoff("verify"), "`sha256sum`", cost(user, "sha256sum", log))
    line("`log ID`", signoff("copy77-3"), "`jq`", jq('select(.id == "copy77-3")'))
    line("`log -n 20`", signoff("-n", "20"), "`tail`", cost(user, "tail", "-n", "20", log))
    line("`log --agent`, no match", signoff("--agent", "nobody"))
    line("`log --grep`, no match", signoff("--grep", "no such text"), "`grep -i`",
         cost(user, "sh", "-c", "! grep -i 'no such text' $0", log))
    line("`log --json`, all", signoff("--json"))
    line("`log`, all", signoff())
    line("`log export`", signoff("export", export))
    shutil.rmtree(export)
    line("`log prune`", signoff("prune", "--older-than", "1d"))


def main():
    table("Writing a record", "what", "the log", "bare system calls")
    with bench_user() as user:
        print(user.call([PROGRAMS / "bench_append"], check=True).stdout, end="")
    table("A long log", "what", "records", "time, peak memory", "peer", "its time and memory")
    with bench_user() as user:
        gate, started, stories = real_stories(user)
        for size in SIZES:
            write_log(gate.dir, started, stories, size)
            measure(user, gate, size)


if __name__ == "__main__":
    main()
