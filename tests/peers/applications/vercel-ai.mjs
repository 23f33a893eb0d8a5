// Lists, calls and elicits with the Vercel AI SDK's MCP client.
import { ElicitationRequestSchema, createMCPClient } from '@ai-sdk/mcp';

const client = await createMCPClient({
  transport: { type: 'http', url: process.argv[2] },
  capabilities: { elicitation: {} },
});
client.onElicitationRequest(ElicitationRequestSchema, () => ({ action: 'accept', content: { name: 'Ada' } }));

const tools = await client.tools();
const call = (name, args) =>
  tools[name]?.execute(args, { toolCallId: name, messages: [] }).then(({ content }) => content[0].text, String);
const echo = await call('echo', { text: 'hello' });
const report = { tools: Object.keys(tools), echo, form: await call('ask_form', {}) };
await client.close();
console.log(JSON.stringify(report));
