// OpenAI's Node client, unchanged. test_openai.py starts the server and sets OPENAI_BASE_URL.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";

const { OpenAI } = createRequire(import.meta.url)("openai");
const client = new OpenAI({ maxRetries: 0 });
const tools = [{ type: "function", name: "locate", parameters: { type: "object" }, strict: false }];

async function streamed(request) {
  const stream = client.responses.stream({ model: "assistant", tools, ...request });
  const deltas = [];
  stream.on("response.output_text.delta", (event) => deltas.push(event.delta));
  return [deltas, await stream.finalResponse()];
}

test("a streamed conversation has a server tool, a client tool and an approval", async () => {
  const [, asked] = await streamed({ input: 'lookup {"q":1}\nlocate {}\ndelete {"path":"a"}' });
  const [step, call, approval] = asked.output;
  assert.equal(step.callsign.provider_call_id, "p0");
  assert.deepEqual(step.callsign.output.metadata, { document: "hidden-1" });
  assert.deepEqual([call.type, call.name, call.arguments], ["function_call", "locate", "{}"]);
  assert.deepEqual(approval.callsign.waiting.metadata, { reason: "protected" });

  const metadata = { document: "hidden-2" };
  const input = [
    { type: "function_call_output", call_id: call.call_id, output: "Oslo", metadata },
    { type: "mcp_approval_response", approval_request_id: approval.id, approve: true },
  ];
  const [deltas, done] = await streamed({ input, previous_response_id: asked.id });
  assert.ok(deltas.length > 1);
  assert.equal(deltas.join(""), 'Results: {"q":1}, Oslo, {"path":"a"}');
  const [located] = done.callsign.calls;
  assert.deepEqual([located.id, located.output.metadata], [call.call_id, metadata]);
  assert.equal((await client.responses.retrieve(done.id)).output_text, deltas.join(""));
});
