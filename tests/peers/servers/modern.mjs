// A 2026-07-28 server on the official TypeScript SDK.
import { parseArgs } from 'node:util';
import { localhostHostValidation, localhostOriginValidation, toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer, ResourceTemplate, createMcpHandler, fromJsonSchema } from '@modelcontextprotocol/server';
import { runTool } from './actions.mjs';
import { backendGuard } from './backend.mjs';
import { catalog, complete, contents, fill, resourceTemplate, templateContents } from './catalog.mjs';
import { askRounds, inputActions, stateCodec } from './input-rounds.mjs';
import { MAX_BODY_BYTES, serve } from './lifecycle.mjs';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { 'dual-era': { type: 'boolean' }, backend: { type: 'boolean' } },
});

const offered = catalog('modern');

// The SDK wants a new server for each request; compiling the schemas once keeps that cheap.
const tools = offered.tools.map((tool) => ({
  tool,
  config: {
    description: tool.description,
    inputSchema: fromJsonSchema(tool.inputSchema),
    outputSchema: tool.outputSchema && fromJsonSchema(tool.outputSchema),
  },
}));
const prompts = offered.prompts.map((prompt) => {
  const required = (prompt.arguments ?? []).map(({ name }) => name);
  const properties = Object.fromEntries(required.map((name) => [name, { type: 'string' }]));
  const argsSchema = fromJsonSchema({ type: 'object', properties, required });
  return { prompt, config: { description: prompt.description, argsSchema } };
});

function callOf({ mcpReq, http }) {
  const progressToken = mcpReq._meta?.progressToken;
  return {
    meta: { ...mcpReq._meta, ...mcpReq.envelope },
    headers: Object.fromEntries(http.req.headers),
    signal: mcpReq.signal,
    state: mcpReq.requestState(),
    responses: mcpReq.inputResponses ?? {},
    log: mcpReq.log,
    progress: (progress, total) =>
      progressToken !== undefined &&
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress, total } }),
    listChanged: (list) => handler.notify[`${list}Changed`](),
    resourceUpdated: (uri) => handler.notify.resourceUpdated(uri),
  };
}

function getPrompt(prompt, args, context) {
  if (!prompt.rounds) return fill(prompt.result, args);
  const finish = (text) => ({ messages: [{ role: 'user', content: { type: 'text', text } }] });
  return askRounds({ rounds: prompt.rounds }, callOf(context), finish);
}

function readResource(resource, context) {
  if (!resource.rounds) return contents(resource, resource.body);
  return askRounds({ rounds: resource.rounds }, callOf(context), (text) => contents(resource, { text }));
}

function createServer({ era }) {
  const server = new McpServer(
    { name: 'modern-ts', version: '1.0.0' },
    {
      instructions: 'A server for tests.',
      capabilities: { logging: {}, completions: {}, resources: { subscribe: true } },
      requestState: { verify: stateCodec.verify },
    },
  );
  for (const { tool, config } of tools) {
    // The SDK's legacy fallback would send this schema unconverted, and legacy clients reject the whole list for it.
    if (era === 'legacy' && tool.name === 'boolean_schema') continue;
    server.registerTool(tool.name, config, (args, context) => runTool(tool, args, callOf(context), inputActions));
  }
  for (const { prompt, config } of prompts) {
    server.registerPrompt(prompt.name, config, (args, context) => getPrompt(prompt, args, context));
  }
  for (const resource of offered.resources) {
    const { name, uri, description, mimeType } = resource;
    server.registerResource(name, uri, { description, mimeType }, (_, context) => readResource(resource, context));
  }
  const { name, uriTemplate, ...metadata } = resourceTemplate;
  const template = new ResourceTemplate(uriTemplate, { list: undefined });
  server.registerResource(name, template, metadata, (uri, { id }) => templateContents(uri.href, id));
  server.server.setRequestHandler('completion/complete', complete);
  return server;
}

const limits = { maxRequestBodySize: MAX_BODY_BYTES };
const handler = createMcpHandler(createServer, { legacy: flags['dual-era'] ? 'stateless' : 'reject', ...limits });
const handle = toNodeHandler(handler, limits);
const guards = [localhostHostValidation(), localhostOriginValidation()];
if (flags.backend) guards.unshift(backendGuard);

serve(positionals[0], (request, response) => {
  if (guards.every((allows) => allows(request, response))) handle(request, response);
});
