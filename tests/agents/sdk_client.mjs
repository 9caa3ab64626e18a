// Drives `signoff mcp` with an official TypeScript client: sdk_client.mjs SIGNOFF handshake|stateless
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { setTimeout as pause } from "node:timers/promises";

const [signoff, era] = process.argv.slice(2);
const isStateless = era === "stateless";
const require = createRequire(`${process.env.SIGNOFF_AGENT_PACKAGES}/`);
const { Client } = require(
  isStateless ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require(
  isStateless ? "@modelcontextprotocol/client/stdio" : "@modelcontextprotocol/sdk/client/stdio.js");

const operator = (...words) => execFileSync(signoff, words, { encoding: "utf8" });
const statusOf = (id) => operator("list", "--json").split("\n").filter(Boolean).map(JSON.parse)
  .find((result) => result.id === id)?.status;

async function reaches(id, status) {
  while (statusOf(id) !== status) await pause(10);
}

const client = new Client({ name: "sdk-test", version: "1" },
  isStateless ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
client.onerror = (error) => assert.fail(error);
await client.connect(new StdioClientTransport(
  { command: signoff, args: ["mcp", "--dir", process.env.SIGNOFF_DIR, "--wait", "2"] }));
assert.equal(client.getServerVersion().name, "signoff");
if (isStateless) assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");

const call = (name, args, options) => isStateless
  ? client.callTool({ name, arguments: args }, options)
  : client.callTool({ name, arguments: args }, undefined, options);

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name), ["run_script", "wait_for_result", "withdraw"]);

// The person is slow: progress, then "pending", then the result with its files.
const progress = [];
const first = await call("run_script",
  { code: "tr a-z A-Z <in >out", language: "sh", inputs: [{ path: "in", content: "quiet" }] },
  { onprogress: (step) => progress.push(step.progress) });
const { id, status } = first.structuredContent;
assert.equal(status, "pending");
assert.ok(progress.length > 1 && progress.every((value, at) => !at || value > progress[at - 1]));
operator("approve", id);
await reaches(id, "done");
const { structuredContent: done } = await call("wait_for_result", { id });
assert.deepEqual(done.files, [{ path: "out", size: 5, content: "QUIET" }]);

// JSON that the server cannot parse is answered, well before the client would give up.
await assert.rejects(call("run_script", { code: "print('\ud800')" }), /invalid Unicode/);

// Cancelling a call withdraws its proposal, and so does closing the client.
const abort = new AbortController();
const cancelled = call("run_script", { code: ":", language: "sh", id: "cancelled" },
  { signal: abort.signal });
await reaches("cancelled", "pending");
abort.abort();
await assert.rejects(cancelled);
await reaches("cancelled", "withdrawn");

await call("run_script", { code: ":", language: "sh", id: "left" });
await client.close();
await reaches("left", "withdrawn");
console.log("all well");
