// A 2025-11-25 server on the official TypeScript SDK, whose tool closes its stream to be polled.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { Server } from 'sdk-1.32.3/server/index.js';
import { StreamableHTTPServerTransport } from 'sdk-1.32.3/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from 'sdk-1.32.3/types.js';
import { serve } from './lifecycle.mjs';

/** An event's id is its position. The SDK's example store misorders the events of one millisecond. */
class EventStore {
  #events = [];

  async storeEvent(streamId, message) {
    return String(this.#events.push({ streamId, message }) - 1);
  }

  async replayEventsAfter(lastEventId, { send }) {
    const { streamId } = this.#events[lastEventId];
    for (const [id, event] of this.#events.entries()) {
      if (id > Number(lastEventId) && event.streamId === streamId) await send(String(id), event.message);
    }
    return streamId;
  }
}

const sessions = new Map();

async function openTransport() {
  const server = new Server({ name: 'polled-ts', version: '1.0.0' }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: [{ name: 'close_stream', inputSchema: { type: 'object' } }],
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { closeSSEStream }) => {
    closeSSEStream();
    await setTimeout(params.arguments.work_ms);
    return { content: [{ type: 'text', text: 'done' }] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    eventStore: new EventStore(),
    retryInterval: 200,
  });
  await server.connect(transport);
  return transport;
}

serve(process.argv[2], async (request, response) => {
  const id = request.headers['mcp-session-id'];
  const transport = id ? sessions.get(id) : await openTransport();
  if (transport) await transport.handleRequest(request, response);
  else response.writeHead(404).end();
});
