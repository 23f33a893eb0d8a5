// Runs in a browser: lists and calls with one release of the TypeScript client, and posts a report.
import * as modern from '@modelcontextprotocol/client';
import { Client } from 'sdk-1.32.3/client/index.js';
import { StreamableHTTPClientTransport } from 'sdk-1.32.3/client/streamableHttp.js';

const identity = { name: 'browser', version: '1.0.0' };
const releases = {
  '1.32.3': (url) => [new Client(identity), new StreamableHTTPClientTransport(url)],
  '2.6.0': (url) => [
    new modern.Client(identity, { versionNegotiation: { mode: { pin: '2026-07-28' } } }),
    new modern.StreamableHTTPClientTransport(url),
  ],
};

async function run(query) {
  const [client, transport] = releases[query.get('release')](new URL(query.get('url')));
  const errors = [];
  client.onerror = (error) => errors.push(String(error));
  await client.connect(transport);
  const tools = (await client.listTools()).tools.map(({ name }) => name);
  const { content } = await client.callTool({ name: 'echo', arguments: { region: 'eu' } });
  const report = { tools, echo: content[0].text, errors: [...errors] };
  await transport.terminateSession();
  return report;
}

const query = new URLSearchParams(globalThis.location.search);
const report = await run(query).catch((error) => ({ errors: [String(error)] }));
await fetch('/report', { method: 'POST', body: JSON.stringify(report) });
