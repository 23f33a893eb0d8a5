// `make demo`: an unmodified 2025-06-18 client meets a 2026-07-28 server, first directly, then through the bridge.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { styleText } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { fail, startEnvoy } from '../envoy.mjs';
import { listen } from '../server/listen.mjs';
import { portOf, wiretap } from './wiretap.mjs';

/** @param {string} title */
const step = (title) => console.log(`\n${styleText('bold', title)}\n`);

/** @param {string} message */
const outcome = (message) => console.log(`\n  ${styleText('green', message)}`);

async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const port = portOf(probe);
  await once(probe.close(), 'close');
  return port;
}

/** @param {number} port */
async function connect(port) {
  const client = new Client({ name: 'legacy-client', version: '1.0.0' }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    outcome(`The user is asked "${params.message}" and picks "large".\n`);
    return { action: 'accept', content: { size: 'large' } };
  });
  await client.connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`)));
  return client;
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
async function callTool(client, name, args) {
  const { content, isError } = await client.callTool({ name, arguments: args });
  if (isError) fail(`${name} failed: ${JSON.stringify(content)}`);
  outcome(`The client gets ${JSON.stringify(content)}`);
}

const serverPort = portOf(await listen(0));

step('1. A 2025-06-18 client connects directly to a 2026-07-28 server');
await connect(await wiretap(serverPort, { near: 'client', far: 'server', indent: 2, color: 'cyan' })).then(
  () => fail('The server accepted a legacy client, which it must not.'),
  () => outcome('The server refuses it.'),
);

const ports = {
  server: await wiretap(serverPort, { near: 'Envoy', far: 'server', indent: 10, color: 'yellow' }),
  listener: await freePort(),
  admin: await freePort(),
};
await startEnvoy(ports);

step('2. The same client connects through Envoy and the bridge');
const client = await connect(await wiretap(ports.listener, { near: 'client', far: 'Envoy', indent: 2, color: 'cyan' }));
const { tools } = await client.listTools();
outcome(`Connected to "${client.getServerVersion()?.name}", which has ${tools.map(({ name }) => name).join(' and ')}.`);

step('3. It calls a tool');
await callTool(client, 'add', { a: 2, b: 3 });

step('4. It calls a tool that asks the user: input_required becomes elicitation/create');
await callTool(client, 'order_drink', { drink: 'coffee' });

process.exit();
