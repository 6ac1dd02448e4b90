// usage: (sdk | legacy | modern) STEPS COMMAND... Prints what an official TypeScript client is told.
import console from "node:console";
import process from "node:process";

const [kind, steps, command, ...args] = process.argv.slice(2);
const isV1 = kind === "sdk";
const { Client } = await import(isV1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  isV1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);
const types = await import("@modelcontextprotocol/sdk/types.js");

const options = { capabilities: { sampling: {}, elicitation: { form: {} } } };
if (kind === "modern") options.versionNegotiation = { mode: "auto" };
const client = new Client({ name: "test", version: "1" }, options);
client.setRequestHandler(isV1 ? types.CreateMessageRequestSchema : "sampling/createMessage", () => ({
  role: "assistant",
  model: "scripted",
  content: { type: "text", text: "Sampled." },
}));
client.setRequestHandler(isV1 ? types.ElicitRequestSchema : "elicitation/create", () => ({
  action: "accept",
  content: { name: "Ada", approve: true },
}));
await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "ignore" }));

const send = {
  "tools/list": () => client.listTools(),
  "tools/call": (params) => client.callTool(params),
  impatient: (params) => client.callTool(params, ...(isV1 ? [undefined] : []), { timeout: 3000 }),
  "prompts/list": () => client.listPrompts(),
  "prompts/get": (params) => client.getPrompt(params),
  "resources/list": () => client.listResources(),
  "resources/templates/list": () => client.listResourceTemplates(),
  "resources/read": (params) => client.readResource(params),
  "completion/complete": (params) => client.complete(params),
  task: async (params) => {
    const stream = client.experimental.tasks.callToolStream(params);
    const messages = await Array.fromAsync(stream);
    return { first: messages[0].type, content: messages.at(-1).result.content };
  },
};
const answers = [];
for (const [method, params] of JSON.parse(steps)) {
  answers.push(await send[method](params).catch((error) => ({ error: error.code ?? String(error) })));
}
const welcome = { info: client.getServerVersion(), instructions: client.getInstructions() };
if (kind !== "modern") welcome.capabilities = client.getServerCapabilities();
console.log(JSON.stringify({ version: client.getNegotiatedProtocolVersion?.(), welcome, answers }));
await client.close();
