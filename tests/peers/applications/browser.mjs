// Opens ../clients/browser-page.mjs in the Chromium that CHROMIUM names, and prints its report.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const [url, release] = process.argv.slice(2);

const input = fileURLToPath(new URL('../clients/browser-page.mjs', import.meta.url));
const bundle = await build({ input, platform: 'browser', write: false, output: { codeSplitting: false } });

let report;
const site = createServer(async (request, response) => {
  if (request.url === '/page.js') {
    response.setHeader('content-type', 'text/javascript').end(bundle.output[0].code);
  } else if (request.url === '/report') {
    report = await text(request);
    response.end();
    browser.kill();
  } else {
    response.setHeader('content-type', 'text/html').end('<script type="module" src="/page.js"></script>');
  }
});
await once(site.listen(0, '127.0.0.1'), 'listening');

const flags = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  // The page's console, with the reason for any CORS failure.
  '--enable-logging=stderr',
  `--user-data-dir=${join(process.env.HOME, 'chromium')}`,
  // Chromium does not start as root with its sandbox.
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];
const page = `http://127.0.0.1:${site.address().port}/?${new URLSearchParams({ url, release })}`;
const stdio = ['ignore', 'ignore', 'inherit'];
const browser = spawn(process.env.CHROMIUM, [...flags, page], { stdio, timeout: 50_000 });
await once(browser, 'exit');
if (!report) throw new Error('Chromium ended with no report');
process.stdout.write(`${report}\n`, () => process.exit());
