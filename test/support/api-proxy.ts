import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import { request } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';

/**
 * `refuse` answers 503 without asking the API server. A function runs once that has answered, in place of passing the
 * answer on. A promise holds the request back until it settles.
 */
export type Interference = 'refuse' | (() => unknown) | Promise<void> | undefined;

/** A kubeconfig for a provider whose single requests to the real API server a test can interfere with. */
export async function proxiedApiAccess(
  { apiServer, sandbox }: ControlPlane,
  onTestFinished: (end: () => void) => void,
  interfere: (request: IncomingMessage) => Interference,
): Promise<string> {
  const server = createServer(async (incoming, response) => {
    const interference = await interfere(incoming);
    if (interference === 'refuse') return void response.writeHead(503).end();
    const headers = { ...incoming.headers, host: new URL(apiServer.url).host };
    const outgoing = request(
      `${apiServer.url}${incoming.url}`,
      { method: incoming.method, headers, ca: apiServer.ca },
      (answer) => {
        if (interference) return void answer.resume().on('end', interference);
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.pipe(response);
      },
    );
    outgoing.on('error', () => response.destroy());
    response.on('close', () => outgoing.destroy());
    incoming.pipe(outgoing);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const path = sandbox.path(`proxied-${port}.kubeconfig`);
  const kubeconfig = {
    'current-context': 'local',
    clusters: [{ name: 'local', cluster: { server: `http://127.0.0.1:${port}`, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'provider', user: { token: apiServer.tokens.provider } }],
    contexts: [{ name: 'local', context: { cluster: 'local', user: 'provider' } }],
  };
  writeFileSync(path, JSON.stringify(kubeconfig));
  return path;
}
