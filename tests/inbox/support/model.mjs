// A Chat Completions server that calls the tool which the prompt names, and then repeats its result.
import { json } from "node:stream/consumers";

/** @type {import("node:http").RequestListener} */
export async function model(request, response) {
  const { messages, stream } = /** @type {any} */ (await json(request));
  const { role, content } = messages.at(-1);
  const [, name, parameters] = /^(\w+) (\{.*)$/m.exec(content) ?? [];
  const tool_calls = [{ index: 0, id: "call-1", type: "function", function: { name, arguments: parameters } }];
  const calls = role === "user" && name;
  const message = calls ? { role: "assistant", tool_calls } : { role: "assistant", content: `Done: ${content}` };
  const choices = [{ index: 0, [stream ? "delta" : "message"]: message, finish_reason: calls ? "tool_calls" : "stop" }];
  const answer = JSON.stringify({ id: "1", model: "scripted", choices, usage: { prompt_tokens: 120, completion_tokens: 12 } });
  response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
  response.end(stream ? `data: ${answer}\n\ndata: [DONE]\n\n` : answer);
}
