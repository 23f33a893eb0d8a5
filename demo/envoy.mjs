// Runs Envoy on envoy/envoy.yaml for as long as this process lives.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** The ports that envoy/envoy.yaml names. */
const PORTS = { listener: 10000, admin: 9901, server: 3001 };

const ROOT = new URL('..', import.meta.url);
const START_TIMEOUT_MS = 60_000;

/**
 * Resolves once Envoy serves. If Envoy ends, so does this process.
 * @param {typeof PORTS} ports Take the place of those in the file.
 */
export async function startEnvoy(ports) {
  const binary = process.env.ENVOY ?? fail('ENVOY must name the Envoy binary; `make demo` sets it.');
  const flags = ['--disable-hot-restart', '--concurrency', '2', '--log-level', 'error'];
  const logging = ['--component-log-level', 'wasm:warn', '--file-flush-interval-msec', '200'];
  const envoy = spawn(binary, ['--config-yaml', configWith(ports), ...flags, ...logging], {
    cwd: ROOT,
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  envoy.on('error', (error) => fail(`Cannot run ${binary}: ${error.message}`));
  envoy.on('exit', (code, signal) => (code === 0 ? process.exit() : fail(`Envoy ended (${code ?? signal}).`)));
  process.on('exit', () => envoy.kill());
  // By default a signal ends Node without the exit event.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit());

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await isReady(ports.admin))) {
    if (Date.now() > deadline) fail('Envoy did not become ready.');
    await sleep(100);
  }
}

/** @param {typeof PORTS} ports */
function configWith(ports) {
  const replacements = new Map([
    [PORTS.listener, ports.listener],
    [PORTS.admin, ports.admin],
    [PORTS.server, ports.server],
  ]);
  return readFileSync(new URL('envoy/envoy.yaml', ROOT), 'utf8').replace(
    /(?<=port_value: |mcp_bridge_admin_)\d+/g,
    (port) => String(replacements.get(Number(port)) ?? port),
  );
}

/** @param {number} adminPort */
const isReady = (adminPort) =>
  fetch(`http://127.0.0.1:${adminPort}/ready`, { signal: AbortSignal.timeout(1000) }).then(
    (response) => response.ok,
    () => false,
  );

/**
 * @param {string} message
 * @returns {never}
 */
export function fail(message) {
  console.error(message);
  process.exit(1);
}
