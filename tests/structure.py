"""Checks the shape that docs/architecture.md promises. Usage: structure.py BUILD_FOLDER"""

import collections
import re
import subprocess
import sys
from pathlib import Path

FOLDER_LIMIT = 22
CIRCLE_LIMIT = 3

# What each part of engine/ may include, beside itself. tui/ may include any.
DEPENDENCIES = {
    "base": "",
    "model": "base",
    "audit": "base model",
    "proposal": "base model",
    "proxy": "base model",
    "scan": "base model",
    "workspace": "base model",
    "sandbox": "base model proxy",
    "settings": "base model proposal sandbox scan",
    "adapters": "base model proposal sandbox settings workspace",
    "gate": "base model audit proposal sandbox scan settings workspace",
}

FILES = sorted(path for top in ("engine", "tui") for path in Path(top).rglob("*.[ch]"))
SOURCES = [path for path in FILES if path.suffix == ".c"]


def full_folders():
    for folder, count in collections.Counter(path.parent for path in SOURCES).items():
        if count > FOLDER_LIMIT:
            yield f"{folder} holds {count} .c files"


def upward_includes():
    for path in (path for path in FILES if path.parts[0] == "engine"):
        allowed = [path.parts[1], *DEPENDENCIES[path.parts[1]].split()]
        for name in re.findall(r'#include "((?:engine|tui)/.*)"', path.read_text()):
            if name.split("/")[1] not in allowed:
                yield f"{path} includes {name}"


def ambiguous_types():
    places = collections.defaultdict(list)
    for path in FILES:
        for tag in re.findall(r"\b(?:struct|enum|union) (\w+) \{", path.read_text()):
            places[tag].append(str(path))
    for tag, paths in places.items():
        if len(paths) > 1:
            yield f"the type {tag} is defined in {' and '.join(paths)}"


def calls(build):
    """For each file, the files whose functions it names."""
    owners, wanted = {}, collections.defaultdict(set)
    objects = {str(build / path.with_suffix(".o")): path for path in SOURCES}
    listing = subprocess.run(["nm", "-AP", *objects], capture_output=True, text=True, check=True)
    for line in listing.stdout.splitlines():
        file, symbol, kind = line.split()[:3]
        if kind == "T":
            owners[symbol] = objects[file[:-1]]
        elif kind == "U":
            wanted[objects[file[:-1]]].add(symbol)
    return {path: {owners[name] for name in wanted[path] if name in owners} for path in SOURCES}


def wide_circles(build):
    graph = calls(build)
    reach = {}
    for start in graph:
        reach[start], frontier = set(), {start}
        while frontier:
            frontier = set().union(*(graph[path] for path in frontier)) - reach[start]
            reach[start] |= frontier
    circles = {frozenset(b for b in reach[a] if a in reach[b]) for a in graph}
    for circle in circles:
        if len(circle) > CIRCLE_LIMIT:
            yield "these call each other in a circle: " + " ".join(sorted(map(str, circle)))


def main():
    faults = [*full_folders(), *upward_includes(), *ambiguous_types(),
              *wide_circles(Path(sys.argv[1]))]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
