import { join } from 'node:path';
import { readTextIfPresent } from '../system/files.ts';
import { LOCK_FILE, providersIn } from './lock-file.ts';

/** A provider that is running already. tofu neither starts it nor checks its package. */
export interface Reattachment {
  address: string;
  protocol: number;
  socket: string;
}

/** Above the largest that Linux gives out. Some releases of tofu kill the process if they cannot connect. */
const NO_PID = 2 ** 30;

export function reattachEnv(providers: Reattachment[]): Record<string, string> {
  const entries = providers.map(({ address, protocol, socket }) => [
    address,
    // Without `Test`, tofu assumes protocol 5, and kills the process when it is done.
    { Protocol: 'grpc', ProtocolVersion: protocol, Test: true, Pid: NO_PID, Addr: { Network: 'unix', String: socket } },
  ]);
  return entries.length > 0 ? { TF_REATTACH_PROVIDERS: JSON.stringify(Object.fromEntries(entries)) } : {};
}

/** Before 1.12 every command hashes every provider. With these variables it hashes none, and can run none. */
export async function withoutProvidersEnv(directory: string): Promise<Record<string, string>> {
  const locked = providersIn((await readTextIfPresent(join(directory, LOCK_FILE))) ?? '');
  return reattachEnv(locked.map((address) => ({ address, protocol: 5, socket: '/dev/null' })));
}
