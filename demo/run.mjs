// `make run` with no server of your own: the demo server, behind the command that the arguments name.
import { spawn } from 'node:child_process';
import { fail } from './envoy.mjs';
import { listen } from './server/listen.mjs';

const port = Number(process.env.DEMO_PORT ?? 3001);
await listen(port).catch((error) => fail(`Cannot start the demo server: ${error.message}. Set DEMO_PORT.`));

console.log(`
The demo server on port ${port} speaks only MCP 2026-07-28. Once Envoy has started, try a legacy call:

  curl http://${process.env.LISTEN || '127.0.0.1:10000'}/mcp -H 'content-type: application/json' \\
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add","arguments":{"a":2,"b":3}}}'

Send it to port ${port} to see the server refuse it.
`);

const [command, ...flags] = process.argv.slice(2);
const gateway = spawn(command, [...flags, 'run', `http://127.0.0.1:${port}/mcp`], { stdio: 'inherit' });
gateway.on('error', (error) => fail(`Cannot run ${command}: ${error.message}`));
gateway.on('exit', (code) => process.exit(code ?? 1));
// The server must outlast the gateway, which lets open calls finish.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => gateway.kill('SIGTERM'));
