// Lists and calls with the Inspector's CLI, which has no way to fill in a form.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const inspector = fileURLToPath(new URL('node_modules/.bin/mcp-inspector', import.meta.url));

function run(...args) {
  const command = [inspector, '--cli', process.argv[2], '--method', ...args];
  return JSON.parse(execFileSync(process.execPath, command, { timeout: 25_000 }));
}

const tools = run('tools/list').tools.map(({ name }) => name);
const echo = run('tools/call', '--tool-name', 'echo', '--tool-arg', 'text=hello').content[0].text;
console.log(JSON.stringify({ tools, echo }));
