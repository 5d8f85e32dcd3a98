import { BlockList, isIP } from 'node:net';

/** The proxy that Go programs, such as tofu and kubectl, would use. */
export function proxyFor(url: URL, env: Record<string, string | undefined>): string | undefined {
  const variable = (name: string): string | undefined => env[name.toUpperCase()] || env[name];
  const proxy = variable(`${url.protocol.slice(0, -1)}_proxy`);
  const exceptions = ['localhost', '127.0.0.0/8', '::1', ...(variable('no_proxy') ?? '').toLowerCase().split(',')];
  if (!proxy || exceptions.some((exception) => covers(exception.trim(), url))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function covers(exception: string, url: URL): boolean {
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const [, network = '', bits] = exception.match(/^(.+)\/(\d+)$/) ?? [];
  const family = isIP(network);
  if (family !== 0 && Number(bits) <= (family === 4 ? 32 : 128)) {
    const [range, type] = [new BlockList(), family === 4 ? 'ipv4' : 'ipv6'] as const;
    range.addSubnet(network, Number(bits), type);
    return range.check(host, type);
  }
  const domain = exception.replace(/^\*?\./, '');
  const names = [host, `${host}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`];
  return exception === '*' || names.some((name) => name === exception || (domain && name.endsWith(`.${domain}`)));
}
