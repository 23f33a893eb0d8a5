// Lists, calls and elicits through mcp-remote, as a host that speaks only stdio does.
import { fileURLToPath } from 'node:url';
import { Client } from 'sdk-1.32.3/client/index.js';
import { StdioClientTransport } from 'sdk-1.32.3/client/stdio.js';
import { ElicitRequestSchema } from 'sdk-1.32.3/types.js';

const proxy = fileURLToPath(new URL('node_modules/.bin/mcp-remote', import.meta.url));
const client = new Client({ name: 'stdio-host', version: '1.0.0' }, { capabilities: { elicitation: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: 'accept', content: { name: 'Ada' } }));
await client.connect(new StdioClientTransport({ command: process.execPath, args: [proxy, process.argv[2]] }));

const call = (name, args) => client.callTool({ name, arguments: args }).then(({ content }) => content[0].text, String);
const tools = (await client.listTools()).tools.map(({ name }) => name);
const report = { tools, echo: await call('echo', { text: 'hello' }), form: await call('ask_form', {}) };
await client.close();
console.log(JSON.stringify(report));
