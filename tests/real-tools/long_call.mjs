// Gets the result of a 70-second command with the official MCP client. It keeps its default settings,
// so it gives up on any call after 60 seconds.

import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "long-call", version: "1" });
await client.connect(new StdioClientTransport({ command: "execgate", args: ["mcp"] }));
// The client checks each result against the schema that it gets here.
await client.listTools();

let output = "";
async function call(name, args) {
  const started = Date.now();
  const reply = (await client.callTool({ name, arguments: args })).structuredContent;
  console.log(`${name}: ${reply.status} after ${Math.round((Date.now() - started) / 1000)} s`);
  output += reply.stdout;
  return reply;
}

let reply = await call("run_command", { command: "echo started; sleep 70; echo done; exit 3" });
while (reply.status === "background") {
  reply = await call("wait_for_job", { job_id: reply.job_id, since: reply.cursor });
}
assert.deepEqual([reply.status, reply.exit_code, output], ["completed", 3, "started\ndone\n"]);
await client.close();
