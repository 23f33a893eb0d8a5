// A server of any era on the official TypeScript SDKs, which records each run of a tool.
import { randomUUID } from 'node:crypto';
import { parseArgs } from 'node:util';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer, createMcpHandler, fromJsonSchema } from '@modelcontextprotocol/server';
import express from 'express';
import { Server as LegacyServer } from 'sdk-1.32.3/server/index.js';
import { StreamableHTTPServerTransport } from 'sdk-1.32.3/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from 'sdk-1.32.3/types.js';
import { serve } from './lifecycle.mjs';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { era: { type: 'string' }, path: { type: 'string' } },
});

const identity = { name: 'recording-ts', version: '1.0.0' };
const inputSchema = {
  type: 'object',
  properties: {
    tenant: { type: 'integer', 'x-mcp-header': 'Tenant' },
    region: { type: 'string', 'x-mcp-header': 'Region' },
  },
};
const compiledSchema = fromJsonSchema(inputSchema);
const tools = new Set(['read_records', 'delete_records']);
const runs = [];

function record(tool, args, headers) {
  runs.push({ tool, arguments: args, headers });
  return { content: [{ type: 'text', text: tool }] };
}

function modernListener(legacy) {
  const createServer = () => {
    const server = new McpServer(identity);
    for (const tool of tools) {
      server.registerTool(tool, { inputSchema: compiledSchema }, (args, { http }) =>
        record(tool, args, Object.fromEntries(http.req.headers)),
      );
    }
    return server;
  };
  const handle = toNodeHandler(createMcpHandler(createServer, { legacy }));
  return (request, response) => handle(request, response, request.body);
}

function legacyListener(sessionIdGenerator) {
  const sessions = new Map();

  async function openTransport() {
    const server = new LegacyServer(identity, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: [...tools].map((name) => ({ name, inputSchema })),
    }));
    server.setRequestHandler(CallToolRequestSchema, ({ params }, { requestInfo }) => {
      if (!tools.has(params.name)) throw new Error('Unknown tool');
      return record(params.name, params.arguments ?? {}, requestInfo.headers);
    });
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await server.connect(transport);
    return transport;
  }

  return async (request, response) => {
    const id = sessionIdGenerator && request.headers['mcp-session-id'];
    const transport = id ? sessions.get(id) : await openTransport();
    if (!transport) return response.sendStatus(404);
    return transport.handleRequest(request, response, request.body);
  };
}

function refuseMalformedToken(request, response, next) {
  const { authorization } = request.headers;
  if (authorization === undefined || /^Bearer \S+$/.test(authorization)) return next();
  return response.status(400).json({ error: 'invalid_request' });
}

// `express.json()` decodes charsets and content encodings that the SDK's own reader does not.
const listeners = {
  'modern-only': () => [modernListener('reject')],
  'dual-era': () => [express.json(), modernListener('stateless')],
  legacy: () => [express.json(), legacyListener(randomUUID)],
  'legacy-stateless': () => [express.json(), legacyListener(undefined)],
};

// In any other environment Express logs each body that it cannot parse.
const app = express().set('env', 'test');
app.post('/take-runs', (_, response) => response.json(runs.splice(0)));
app.post('/add-tool/:name', ({ params }, response) => response.json([...tools.add(params.name)]));
if (flags.path) app.use(({ path }, response, next) => (path === flags.path ? next() : response.sendStatus(404)));
app.use(refuseMalformedToken, ...listeners[flags.era]());
serve(positionals[0], app);
