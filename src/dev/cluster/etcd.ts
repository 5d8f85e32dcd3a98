import type { Sandbox } from './sandbox.ts';

/** Starts a one-member etcd on `port` and the port after it, and returns its client URL. */
export async function startEtcd(sandbox: Sandbox, executable: string, port: number): Promise<string> {
  const clientUrl = `http://127.0.0.1:${port}`;
  const peerUrl = `http://127.0.0.1:${port + 1}`;
  const etcd = sandbox.start(
    executable,
    [
      `--data-dir=${sandbox.path('etcd')}`,
      `--listen-client-urls=${clientUrl}`,
      `--advertise-client-urls=${clientUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      // The data is thrown away.
      '--unsafe-no-fsync',
    ],
    { env: { GOGC: '300' } },
  );
  await etcd.waitUntilUp(() =>
    fetch(`${clientUrl}/health`, { signal: AbortSignal.timeout(2_000) }).then(
      (response) => response.ok,
      () => false,
    ),
  );
  return clientUrl;
}
