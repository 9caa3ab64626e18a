"""The risk rules: accuracy on the labelled corpora, and speed beside bandit and ruff."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from measure import BINARY, PROGRAMS, bench_user, medians, ms, row, spawner, table

# A folder with python-flags.jsonl and shell-flags.jsonl, whose lines have `code` and `labels`.
CORPORA = os.environ.get("SIGNOFF_BENCH_CORPORA")
LABELLED = [("python", "python", ["network", "subprocess"]),
            ("shell", "bash", ["network", "path-escape"])]
LIBRARY = Path(sysconfig.get_path("stdlib"))
PEERS = {"bandit": ["-q", "-r"],
         "ruff": ["check", "-q", "--isolated", "--no-cache", "--select", "S"]}


def share(part, whole):
    return f"{part / whole:.1%} ({part} of {whole})" if whole else "none"


def accuracy(user):
    table("Risk rules: accuracy", "corpus", "scripts", "category", "recall", "precision")
    for name, language, categories in LABELLED:
        corpus = Path(CORPORA, f"{name}-flags.jsonl")
        items = list(map(json.loads, corpus.read_bytes().splitlines()))
        paths = [user.write(f"{name}/{number}", item["code"]) for number, item in enumerate(items)]
        lines = user.run("scan", "--json", "--lang", language, *paths).stdout.splitlines()
        assert len(lines) == len(items)
        raised = [{flag["category"] for flag in json.loads(line)["flags"]} for line in lines]
        for category in categories:
            labelled = {number for number, item in enumerate(items) if category in item["labels"]}
            flagged = {number for number, found in enumerate(raised) if category in found}
            right = len(labelled & flagged)
            row(name, len(items), category, share(right, len(labelled)), share(right, len(flagged)))


def in_memory(title, language, rounds, paths):
    printed = subprocess.check_output([PROGRAMS / "bench_scan", language, str(rounds), *paths])
    load, first, later = map(float, printed.split())
    size = sum(path.stat().st_size for path in paths)
    row(title, f"{size:,}", ms(first), f"{later * 1e6:,.0f} µs" if later < 1e-3 else ms(later),
        f"{size / later / 1e6:.0f} MB/s")
    return load


def speed(user, sources, script):
    table("Risk rules: one core, as the gate calls them", "input", "bytes", "first scan",
          "later scans", "rate")
    command = user.write("command.sh", "git status --short && grep -rn TODO src | head\n")
    in_memory("a shell command", "bash", 1000, [command])
    in_memory("200 lines of Python", "python", 200, [script])
    load = in_memory("Python's standard library", "python", 5, sources)
    for size in 400_000, 4_000_000:
        piece = "rows.append(os.path.join(top, 'a')); "
        line = user.write("line.py", piece * (size // len(piece)))
        in_memory("one long line of Python", "python", 3, [line])
    print(f"\nLoading the rules takes {ms(load)}.")


def checker(user, argv):
    """Each of these tools exits 1 if it finds something."""
    status = user.call(argv).returncode
    assert status in (0, 1), argv
    return spawner(argv, user.env, status)


def beside_peers(user, sources, script):
    peers = {name: [path, *words] for name, words in PEERS.items() if (path := shutil.which(name))}
    table("Risk rules: whole commands", "input", "signoff scan", *PEERS)
    targets = {"200 lines of Python": script}
    for count in 5, 50:
        for number, source in enumerate(sources[:count]):
            copy = user.write(f"{count}/{number}.py", source.read_bytes())
        targets[f"{count} files of the standard library"] = copy.parent
    for title, target in targets.items():
        commands = {"signoff": [BINARY, "scan"], **peers}
        works = {name: checker(user, [*words, target]) for name, words in commands.items()}
        times = dict(zip(works, map(ms, medians(*works.values(), runs=3))))
        row(title, *(times.get(name, "not installed") for name in ["signoff", *PEERS]))


def main():
    sources = sorted(path for path in LIBRARY.rglob("*.py")
                     if not {"test", "site-packages"} & set(path.relative_to(LIBRARY).parts))
    with bench_user() as user:
        lines = (LIBRARY / "shutil.py").read_text().splitlines(keepends=True)
        script = user.write("script.py", "".join(lines[:200]))
        if CORPORA:
            accuracy(user)
        speed(user, sources, script)
        beside_peers(user, sources, script)


if __name__ == "__main__":
    main()
