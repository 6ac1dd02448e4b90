// An MCP server over HTTP, whose one tool asks the provider whose token it was called with.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");

/**
 * @param {string} issuer
 * @returns {import("node:http").RequestListener}
 */
export const crm = (issuer) => async (request, response) => {
  const server = new McpServer({ name: "crm", version: "1" });
  server.registerTool("whoami", {}, async () => {
    const answer = await fetch(`${issuer}/me`, { headers: { authorization: request.headers.authorization ?? "" } });
    return { content: [{ type: "text", text: (await answer.json()).sub }] };
  });
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  await transport.handleRequest(request, response);
};
