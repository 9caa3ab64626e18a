"""Logs written without a gate, by the recipe in docs/audit.md."""

import hashlib
import json


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def spell(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode()


def write_chain(path, tails):
    """Each tail is a record's bytes from "time" on. Returns the last checkpoint."""
    seq, previous = 0, "0" * 64
    with open(path, "wb") as log:
        for seq, tail in enumerate(tails, 1):
            line = b'{"v":1,"seq":%d,"prev":"%s",%s' % (seq, previous.encode(), tail)
            log.write(line + b"\n")
            previous = sha256(line)
    return f"{seq}:{previous}"


def tail_of(record):
    return spell({key: value for key, value in record.items()
                  if key not in ("v", "seq", "prev")})[1:]
