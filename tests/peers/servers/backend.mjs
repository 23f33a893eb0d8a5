// What `--backend` does: the server takes only what a route has rewritten and given its key.
const REFUSALS = [
  [404, ({ url }) => url.split('?')[0] !== '/internal/rpc'],
  [421, ({ headers }) => headers.host !== 'localhost'],
  [401, ({ headers }) => headers['x-backend-key'] !== 'example-key'],
];

export function backendGuard(request, response) {
  const [status] = REFUSALS.find(([, applies]) => applies(request)) ?? [];
  if (status) request.resume().on('end', () => response.writeHead(status).end());
  return !status;
}
