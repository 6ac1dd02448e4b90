// A server on the official SDK with the fixtures that the conformance suite calls by name.
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SILENCE = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=";
const text = (text) => ({ type: "text", text });
const image = { type: "image", data: PIXEL, mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

async function elicit(extra, message, properties) {
  const params = { message, requestedSchema: { type: "object", properties } };
  const answer = await extra.sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema);
  return [text(`Elicitation completed: action=${answer.action}, content=${JSON.stringify(answer.content)}`)];
}

async function notify(extra, method, each) {
  for (const params of each) {
    await extra.sendNotification({ method, params });
    await sleep(50);
  }
  return [text("Done.")];
}

const tools = {
  test_simple_text: () => [text("This is a simple text response for testing.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data: SILENCE, mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Three kinds:"), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => [text("This tool always fails.")],
  test_tool_with_logging: (_, extra) =>
    notify(extra, "notifications/message", ["started", "processing", "completed"].map((data) => ({ level: "info", data }))),
  test_tool_with_progress: (_, extra) =>
    notify(extra, "notifications/progress", [0, 50, 100].map((progress) => ({ ...extra._meta, progress, total: 100 }))),
  test_sampling: async ({ prompt }, extra) => {
    const params = { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 };
    const answer = await extra.sendRequest({ method: "sampling/createMessage", params }, types.CreateMessageResultSchema);
    return [text(`LLM response: ${answer.content.text}`)];
  },
  test_elicitation: ({ message }, extra) =>
    elicit(extra, message, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (_, extra) =>
    elicit(extra, "Defaults", {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (_, extra) =>
    elicit(extra, "Enums", {
      untitledSingle: { type: "string", enum: ["option1", "option2"] },
      titledSingle: { type: "string", oneOf: titled("value1", "value2") },
      legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
      titledMulti: { type: "array", items: { anyOf: titled("value1", "value2") } },
    }),
};

const prompts = {
  test_simple_prompt: () => [text("A simple prompt.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Read this.")],
  test_prompt_with_image: () => [image, text("Look at this.")],
};

const named = (things, more) => Object.keys(things).map((name) => ({ name, description: name, ...more }));
const handlers = {
  ListTools: () => ({ tools: named(tools, { inputSchema: { type: "object" } }) }),
  CallTool: async ({ name, arguments: given }, extra) => ({
    content: await tools[name](given, extra),
    isError: name === "test_error_handling",
  }),
  ListPrompts: () => ({ prompts: named(prompts) }),
  GetPrompt: ({ name, arguments: given }) => ({
    messages: prompts[name](given).map((content) => ({ role: "user", content })),
  }),
  ListResources: () => ({
    resources: ["static-text", "static-binary"].map((name) => ({ uri: `test://${name}`, name, description: name })),
  }),
  ListResourceTemplates: () => ({ resourceTemplates: [{ uriTemplate: "test://template/{id}/data", name: "data" }] }),
  ReadResource: ({ uri }) => ({
    contents: [
      uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: PIXEL } : { uri, mimeType: "text/plain", text: uri },
    ],
  }),
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values: ["paris"] } }),
};

const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
const server = new Server({ name: "fixtures", version: "1" }, { capabilities });
for (const [name, handle] of Object.entries(handlers)) {
  server.setRequestHandler(types[`${name}RequestSchema`], (request, extra) => handle(request.params, extra));
}
await server.connect(new StdioServerTransport());
