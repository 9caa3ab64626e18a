"""Does seeded random things to the current folder: python random_work.py SEED COUNT."""

import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"c.txt", b"two words", b"new\nline", b"\xff\xfe", b"-dash", b'q"uote\\',
         "é".encode(), b"a.b", b" "]
chance = random.Random(int(sys.argv[1]))


def existing():
    return sorted(os.path.join(folder, name) for folder, folders, files in os.walk(b".")
                  for name in folders + files if not name.startswith(b"signoff-script"))


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def pick(test=os.path.lexists):
    return chance.choice([path for path in existing() if test(path)] or [None])


def remove(path):
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def clear_place():
    """A path where nothing stands, often because something has just been removed."""
    folder = pick(is_folder) if chance.random() < 0.7 else None
    path = pick() if chance.random() < 0.25 else None
    path = path or os.path.join(folder or b".", chance.choice(NAMES))
    remove(path)
    return path


def stamp(path):
    os.utime(path, ns=(0, chance.randrange(10**18, 2 * 10**18)))


def write(path, mode="wb"):
    with open(path, mode) as file:
        file.write(chance.choice([b"", b"same\n", b"no newline", chance.randbytes(70000),
                                  b"%d\nline\n" % chance.random().hex().count("a")]))
    stamp(path)


def make_file():
    write(clear_place())


def make_sparse():
    with open(path := clear_place(), "wb") as file:
        file.seek(chance.randrange(1 << 20))
        file.write(b"island")
        file.truncate(2 << 20)
    stamp(path)


def make_folders():
    path = os.path.join(clear_place(), *chance.choices(NAMES, k=chance.choice([0, 0, 1, 12])))
    os.makedirs(path)
    if chance.random() < 0.7:
        write(os.path.join(path, chance.choice(NAMES)))


def make_link():
    os.symlink(chance.choice([*NAMES, b"..", b"/nowhere"]), clear_place())


def edit():
    if path := pick(is_file):
        write(path, chance.choice(["wb", "ab"]))


def set_mode():
    if path := pick(lambda path: not os.path.islink(path)):
        os.chmod(path, chance.choice([0o700, 0o755] if is_folder(path) else [0o600, 0o644, 0o755]))


def delete():
    if path := pick():
        remove(path)


def rename():
    target = clear_place()
    if source := pick(lambda path: not target.startswith(path + b"/")):
        os.rename(source, target)


for _ in range(int(sys.argv[2])):
    chance.choice([make_file, make_file, make_file, make_sparse, make_folders, make_folders,
                   make_link, edit, edit, set_mode, delete, rename, rename])()
