// A 2025-11-25 server on version 1 of the official TypeScript SDK.
import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { Server } from 'sdk-1.32.3/server/index.js';
import { StreamableHTTPServerTransport } from 'sdk-1.32.3/server/streamableHttp.js';
import { UriTemplate } from 'sdk-1.32.3/shared/uriTemplate.js';
import * as types from 'sdk-1.32.3/types.js';
import { localhostHostValidation, localhostOriginValidation } from '@modelcontextprotocol/node';
import { runTool, text } from './actions.mjs';
import { backendGuard } from './backend.mjs';
import { catalog, complete, contents, fill, resourceTemplate, templateContents } from './catalog.mjs';
import { serve } from './lifecycle.mjs';

const RESOURCE_NOT_FOUND = -32002;
const LEVELS = types.LoggingLevelSchema.options;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    stateless: { type: 'boolean' },
    json: { type: 'boolean' },
    backend: { type: 'boolean' },
    'keep-alive-ms': { type: 'string' },
  },
});

const { tools, prompts, resources } = catalog('legacy');
const sessions = new Map();

const legacyActions = {
  count: (_, call) => text(String(call.count())),
  ping_client: (_, call) => legacyActions.try_request({ method: 'ping' }, call),

  async try_request({ method, params }, call) {
    const outcome = await call.request({ method, params }).then(
      (result) => ({ result }),
      ({ code, message }) => ({ error: { code, message } }),
    );
    return text(JSON.stringify(outcome));
  },
};

function callOf(session, extra) {
  const progressToken = extra._meta?.progressToken;
  const notify = (method, params) => extra.sendNotification({ method, params });
  const broadcast = (recipients, notification) =>
    Promise.all(recipients.map(({ server }) => server.notification(notification)));
  return {
    meta: extra._meta ?? {},
    headers: extra.requestInfo.headers,
    signal: extra.signal,
    count: () => ++session.count,
    request: (request) => extra.sendRequest(request, types.ResultSchema),
    log: (level, data) =>
      LEVELS.indexOf(level) >= LEVELS.indexOf(session.level) && notify('notifications/message', { level, data }),
    progress: (progress, total) =>
      progressToken !== undefined && notify('notifications/progress', { progressToken, progress, total }),
    listChanged: (list) => broadcast([...sessions.values()], { method: `notifications/${list}/list_changed` }),
    resourceUpdated: (uri) =>
      broadcast(
        [...sessions.values()].filter(({ subscriptions }) => subscriptions.has(uri)),
        { method: 'notifications/resources/updated', params: { uri } },
      ),
  };
}

function named(entries, name) {
  const entry = entries.find((candidate) => candidate.name === name);
  if (!entry) throw new types.McpError(types.ErrorCode.InvalidParams, `Unknown name: ${name}`);
  return entry;
}

function readResource({ params: { uri } }) {
  const resource = resources.find((candidate) => candidate.uri === uri);
  if (resource) return contents(resource, resource.body);
  const variables = new UriTemplate(resourceTemplate.uriTemplate).match(uri);
  if (variables) return templateContents(uri, variables.id);
  throw new types.McpError(RESOURCE_NOT_FOUND, 'Resource not found', { uri });
}

const listed = (entries, ...keys) =>
  entries.map((entry) => Object.fromEntries(['name', 'description', ...keys].map((key) => [key, entry[key]])));

function createServer(session) {
  const listChanged = !flags.stateless;
  const capabilities = {
    tools: { listChanged },
    prompts: { listChanged },
    resources: { listChanged, subscribe: listChanged },
    logging: {},
    completions: {},
  };
  const server = new Server({ name: 'legacy-ts', version: '1.0.0' }, { capabilities, instructions: 'A server for tests.' });
  const on = (name, handler) => server.setRequestHandler(types[`${name}RequestSchema`], handler);
  const acknowledge = (name, effect) =>
    on(name, ({ params }) => {
      effect(params);
      return {};
    });

  on('ListTools', () => ({ tools: listed(tools, 'inputSchema', 'outputSchema', 'annotations') }));
  on('CallTool', ({ params }, extra) =>
    runTool(named(tools, params.name), params.arguments ?? {}, callOf(session, extra), legacyActions),
  );
  on('ListPrompts', () => ({ prompts: listed(prompts, 'arguments') }));
  on('GetPrompt', ({ params }) => fill(named(prompts, params.name).result, params.arguments));
  on('ListResources', () => ({ resources: listed(resources, 'uri', 'mimeType') }));
  on('ListResourceTemplates', () => ({ resourceTemplates: [resourceTemplate] }));
  on('ReadResource', readResource);
  on('Complete', complete);
  acknowledge('Subscribe', ({ uri }) => session.subscriptions.add(uri));
  acknowledge('Unsubscribe', ({ uri }) => session.subscriptions.delete(uri));
  acknowledge('SetLevel', ({ level }) => (session.level = level));
  return server;
}

async function openSession(response) {
  const session = { level: 'debug', count: 0, subscriptions: new Set() };
  session.server = createServer(session);
  session.transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: flags.stateless ? undefined : randomUUID,
    enableJsonResponse: flags.json,
    keepAliveMs: flags['keep-alive-ms'] && Number(flags['keep-alive-ms']),
    onsessioninitialized: (id) => sessions.set(id, session),
    onsessionclosed: (id) => sessions.delete(id),
  });
  if (flags.stateless) response.on('close', () => session.server.close());
  await session.server.connect(session.transport);
  return session;
}

function refuse(response, status, code, message) {
  response.writeHead(status, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code, message } }));
}

const guards = [localhostHostValidation(), localhostOriginValidation()];
if (flags.backend) guards.unshift(backendGuard);

serve(positionals[0], async (request, response) => {
  if (!guards.every((allows) => allows(request, response))) return;
  if (flags.stateless && request.method !== 'POST') return refuse(response, 405, -32000, 'Method not allowed');

  const id = flags.stateless ? undefined : request.headers['mcp-session-id'];
  const session = id ? sessions.get(id) : await openSession(response);
  if (!session) return refuse(response, 404, -32001, 'Session not found');
  if (request.method !== 'POST') return session.transport.handleRequest(request, response);

  // Parsed here because the transport's own reader has a size limit.
  await json(request).then(
    (body) => session.transport.handleRequest(request, response, body),
    () => refuse(response, 400, types.ErrorCode.ParseError, 'Parse error'),
  );
});
