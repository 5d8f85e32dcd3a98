import { Counter, type Registry } from 'prom-client';

/** Returns what a client calls with each response. The name and the labels are those of client-go. */
export function countRequests(registry: Registry): (method: string, code: number | undefined) => void {
  const requests = new Counter({
    name: 'rest_client_requests_total',
    help: 'Requests to the API server.',
    labelNames: ['code', 'method'],
    registers: [registry],
  });
  return (method, code) => requests.inc({ method, code: code || '<error>' });
}
