// A 2026-07-28 server on the official TypeScript SDK, whose tools run as tasks.
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { McpServer, createMcpHandler, fromJsonSchema } from '@modelcontextprotocol/server';
import { InMemoryTaskStore, TasksExtension, declaresTasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import { serve } from './lifecycle.mjs';

const store = new InMemoryTaskStore();
const tasks = new TasksExtension(store, { defaultPollIntervalMs: 50 });
const inputSchema = fromJsonSchema({ type: 'object' });
const waits = new Map();

const text = (value) => ({ content: [{ type: 'text', text: value }] });

/** Makes a tool that answers with a task, and then does `work` on it. */
const asTask = (work) => async (args, context) => {
  const created = await tasks.create(context);
  const task = store.handle(created.taskId);
  work(task, args).then(task.complete, ({ code = -32603, message }) => task.fail({ code, message }));
  return created;
};

const slow = asTask(async () => {
  await setTimeout(100);
  return text('from a task');
});

const tools = {
  slow,
  either: (args, context) => (declaresTasksExtension(context) ? slow(args, context) : text('direct')),
  fail: asTask(() => Promise.reject(Object.assign(new Error('Out of paper'), { code: -32050 }))),
  ask: asTask(async (task, { requests }) => text(JSON.stringify(await task.requireInput(requests)))),
  wait: asTask(async (task, { key }) => {
    waits.set(key, 'waiting');
    await task.status('waiting');
    await once(task.signal, 'abort');
    waits.set(key, 'aborted');
  }),
  wait_status: ({ key }) => text(waits.get(key) ?? 'unknown'),
};

function createServer() {
  const server = new McpServer({ name: 'tasks-ts', version: '1.0.0' }, { extensions: [tasks] });
  for (const [name, run] of Object.entries(tools)) server.registerTool(name, { inputSchema }, run);
  return server;
}

serve(process.argv[2], toNodeHandler(createMcpHandler(createServer, { legacy: 'reject' })));
