"""Logs written without a gate, by the recipe in docs/audit.md."""

import hashlib
import json
import re

NO_HASH = "0" * 64
MARKER = re.compile(rb',"erasable":"[0-9a-f]{64}"')


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def spell(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode()


def kept_part(line):
    marker = MARKER.search(line)
    return line[:marker.end()] if marker else line


def kept_hash(prev_kept, line):
    """What the next line has for prev_kept."""
    if line.startswith(b'{"v":1,'):
        return sha256(line)
    return sha256((prev_kept + sha256(kept_part(line))).encode())


def write_chain(path, tails, version=2):
    """Each tail is a record's bytes from "time" on. Returns the last checkpoint."""
    seq, previous, kept = 0, NO_HASH, NO_HASH
    with open(path, "wb") as log:
        for seq, tail in enumerate(tails, 1):
            links = f'"prev":"{previous}"' + f',"prev_kept":"{kept}"' * (version > 1)
            line = f'{{"v":{version},"seq":{seq},{links},'.encode() + tail
            log.write(line + b"\n")
            previous, kept = sha256(line), kept_hash(kept, line)
    return f"{seq}:{previous}"


def tail_of(record):
    return spell({key: value for key, value in record.items()
                  if key not in ("v", "seq", "prev", "prev_kept")})[1:]
