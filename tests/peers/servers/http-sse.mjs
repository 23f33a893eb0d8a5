// A server that has only the HTTP+SSE transport of 2024-11-05, on the official TypeScript SDK.
import { McpServer } from 'sdk-1.32.3/server/mcp.js';
import { SSEServerTransport } from 'sdk-1.32.3/server/sse.js';
import { serve } from './lifecycle.mjs';

const sessions = new Map();

async function openStream(response) {
  const server = new McpServer({ name: 'http-sse-ts', version: '1.0.0' });
  for (const text of ['read_records', 'delete_records']) {
    server.registerTool(text, {}, () => ({ content: [{ type: 'text', text }] }));
  }
  const transport = new SSEServerTransport('/messages', response);
  sessions.set(transport.sessionId, transport);
  await server.connect(transport);
}

serve(process.argv[2], (request, response) => {
  const { pathname, searchParams } = new URL(request.url, 'http://127.0.0.1');
  const session = sessions.get(searchParams.get('sessionId'));
  if (request.method === 'GET' && pathname === '/sse') return openStream(response);
  if (request.method === 'POST' && pathname === '/messages' && session) {
    return session.handlePostMessage(request, response);
  }
  return response.writeHead(404).end();
});
