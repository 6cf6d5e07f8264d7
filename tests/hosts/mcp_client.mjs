// A shift through /mcp with an official TypeScript client. It prints the revision that it spoke.
// Usage: node mcp_client.mjs PACKAGES sdk|client URL KEY
import { createRequire } from "node:module";

const [packages, kind, url, key] = process.argv.slice(2);
const load = createRequire(packages);
const { Client, StreamableHTTPClientTransport } =
  kind === "client"
    ? load("@modelcontextprotocol/client")
    : {
        ...load("@modelcontextprotocol/sdk/client/index.js"),
        ...load("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      };

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const transport = new StreamableHTTPClientTransport(new URL(url), {
  requestInit: { headers: { Authorization: `Bearer ${key}` } },
});
await client.connect(transport);
// The client checks each result against the schema that this lists.
await client.listTools();

async function use(name, given) {
  const result = await client.callTool({ name, arguments: { role: "reviewer", ...given } });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

const { tenure } = await use("claim");
const { name } = await use("take", { tenure });
await use("done", { tenure, name, reply: "Looks good." });
await use("release", { tenure });
console.log(transport.protocolVersion);
await client.close();
