// A 2025-11-25 server on version 1 of the official TypeScript SDK.
import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { Server } from 'sdk-1.32.3/server/index.js';
import { SSEServerTransport } from 'sdk-1.32.3/server/sse.js';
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
    asking: { type: 'boolean' },
    'http-sse': { type: 'boolean' },
    'keep-alive-ms': { type: 'string' },
  },
});

const { tools, prompts, resources } = catalog('legacy');
if (flags.asking) {
  const modern = catalog('modern');
  const asks = ({ name, action }) => (action ?? name) === 'ask' && !tools.some((tool) => tool.name === name);
  tools.push(...modern.tools.filter(asks));
  prompts.push(...modern.prompts.filter(({ rounds }) => rounds));
}
const sessions = new Map();

const legacyActions = {
  count: (_, call) => text(String(call.count())),
  ping_client: (_, call) => legacyActions.try_request({ method: 'ping' }, call),

  async ask({ rounds }, call) {
    const answers = {};
    for (const round of rounds) {
      await Promise.all(Object.entries(round).map(async ([id, request]) => (answers[id] = await call.ask(id, request))));
      await call.progress(Object.keys(answers).length);
    }
    return text(JSON.stringify({ answers }));
  },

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
    // The SDK numbers its requests, so one with a chosen id goes straight to the transport.
    ask: (id, request) =>
      new Promise((resolve) => {
        session.questions.set(id, resolve);
        session.transport.send({ jsonrpc: '2.0', id, ...request }, { relatedRequestId: extra.requestId });
      }),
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
  on('GetPrompt', async ({ params }, extra) => {
    const prompt = named(prompts, params.name);
    if (!prompt.rounds) return fill(prompt.result, params.arguments);
    const { content } = await legacyActions.ask(prompt, callOf(session, extra));
    return { messages: [{ role: 'user', content: content[0] }] };
  });
  on('ListResources', () => ({ resources: listed(resources, 'uri', 'mimeType') }));
  on('ListResourceTemplates', () => ({ resourceTemplates: [resourceTemplate] }));
  on('ReadResource', readResource);
  on('Complete', complete);
  acknowledge('Subscribe', ({ uri }) => session.subscriptions.add(uri));
  acknowledge('Unsubscribe', ({ uri }) => session.subscriptions.delete(uri));
  acknowledge('SetLevel', ({ level }) => (session.level = level));
  return server;
}

async function connect(session, transport) {
  Object.assign(session, { transport, level: 'debug', count: 0, subscriptions: new Set(), questions: new Map() });
  session.server = createServer(session);
  await session.server.connect(transport);
  const deliver = transport.onmessage;
  transport.onmessage = (message, extra) => {
    const resolve = !message.method && session.questions.get(message.id);
    return resolve ? resolve(message.result ?? { error: message.error }) : deliver(message, extra);
  };
  return session;
}

function serveHttpSse(request, response) {
  const { pathname, searchParams } = new URL(request.url, 'http://127.0.0.1');
  const session = pathname === '/messages' && sessions.get(searchParams.get('sessionId'));
  if (session) return session.transport.handlePostMessage(request, response);
  if (request.method !== 'GET') return response.writeHead(404).end();
  const transport = new SSEServerTransport('/messages', response);
  sessions.set(transport.sessionId, {});
  response.on('close', () => sessions.delete(transport.sessionId));
  return connect(sessions.get(transport.sessionId), transport);
}

function openSession(response) {
  const session = {};
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: flags.stateless ? undefined : randomUUID,
    enableJsonResponse: flags.json,
    keepAliveMs: flags['keep-alive-ms'] && Number(flags['keep-alive-ms']),
    onsessioninitialized: (id) => sessions.set(id, session),
    onsessionclosed: (id) => sessions.delete(id),
  });
  if (flags.stateless) response.on('close', () => session.server.close());
  return connect(session, transport);
}

function refuse(response, status, code, message) {
  response.writeHead(status, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code, message } }));
}

const guards = [localhostHostValidation(), localhostOriginValidation()];
if (flags.backend) guards.unshift(backendGuard);

serve(positionals[0], async (request, response) => {
  if (!guards.every((allows) => allows(request, response))) return;
  if (flags['http-sse']) return serveHttpSse(request, response);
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
