import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import { messageOf, wrapError } from '../common/errors.ts';

export interface Address {
  host: string | undefined;
  port: number;
}

type Routes = Record<string, () => Promise<{ status: number; body: string; type?: string }>>;

export function metricsRoutes(registry: Registry): Routes {
  return { '/metrics': async () => ({ status: 200, body: await registry.metrics(), type: registry.contentType }) };
}

/** Liveness does not depend on the API server: a restart would not help, and would interrupt applies. */
export function healthRoutes(isReady: () => boolean): Routes {
  return {
    '/healthz': async () => ({ status: 200, body: 'ok\n' }),
    '/readyz': async () =>
      isReady()
        ? { status: 200, body: 'ok\n' }
        : { status: 503, body: 'cannot list Workspaces, or hold a replica Lease, yet\n' },
  };
}

export async function serve(what: string, address: Address | false, routes: Routes, log: Logger): Promise<void> {
  if (!address) return;
  const server = createServer(async (request, response) => {
    const route = Object.entries(routes).find(([path]) => path === request.url?.split('?')[0])?.[1];
    const answer = route?.().catch((error: unknown) => ({ status: 500, body: messageOf(error), type: undefined }));
    const { status, body, type = 'text/plain' } = (await answer) ?? { status: 404, body: 'not found\n' };
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  await wrapError(`cannot serve ${what}`, () => once(server.listen(address), 'listening'));
  log.info({ port: (server.address() as AddressInfo).port }, `serving ${what}`);
}
