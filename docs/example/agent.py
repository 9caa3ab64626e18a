#!/usr/bin/env python3
"""A scripted stand-in for a model: it proposes over MCP, heeds a rejection and gets its files.

Usage: agent.py OUTPUT_FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

FIRST_DRAFT = """\
import csv
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

amounts = defaultdict(list)
for path in sorted(Path("orders").glob("*.csv")):
    for row in csv.DictReader(path.read_text().splitlines()):
        amounts[row["region"]].append(Decimal(row["amount"]))

with open("totals.csv", "w") as out:
    print("region,orders,total", file=out)
    for region, values in sorted(amounts.items()):
        print(region, len(values), sum(values), sep=",", file=out)
print(len(amounts), "regions")
"""
REVISION = FIRST_DRAFT.replace(
    "        amounts[row", '        if row["status"] == "refunded":\n'
    "            continue\n        amounts[row")


def call(server: "subprocess.Popen[str]", tool: str, **arguments: Any) -> Any:
    assert server.stdin and server.stdout
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": "example-agent", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
               "params": {"name": tool, "arguments": arguments, "_meta": meta}}
    print(json.dumps(request), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]["structuredContent"]


def propose(server: "subprocess.Popen[str]", code: str, reason: str) -> Any:
    print(f"proposing: {reason}", flush=True)
    inputs = [{"path": f"orders/{path.name}", "content": path.read_text()}
              for path in sorted(HERE.glob("orders/*.csv"))]
    result = call(server, "run_script", code=code, name="totals.py", reason=reason, inputs=inputs,
                  context=(HERE / "spec.md").read_text())
    while result["status"] in ("pending", "running", "held"):
        result = call(server, "wait_for_result", id=result["id"])
    print(result["summary"], flush=True)
    return result


def main(output: Path) -> int:
    title = (HERE / "spec.md").read_text().splitlines()[0].lstrip("# ")
    with subprocess.Popen(["signoff", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as server:
        result = propose(server, FIRST_DRAFT, title)
        if result["status"] == "rejected":
            result = propose(server, REVISION, f"{title}, without refunded orders")
    for file in result.get("files", []):
        path = output / Path(file["path"]).name
        output.mkdir(parents=True, exist_ok=True)
        path.write_text(file["content"])
        print(f"received {path}")
    return 0 if result.get("files") else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
