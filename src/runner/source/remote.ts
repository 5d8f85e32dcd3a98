import type { Redactor } from '../../common/masking/redactor.ts';
import { type Address, archiveType, parameter, parseAddress } from '../../common/module-address.ts';
import type { Binary } from '../tofu/binaries.ts';
import type { Offer } from './access.ts';
import { forwardedAddress } from './forwarding.ts';
import { GitOrigin } from './git.ts';
import { gitCredentials, parseLogins, secretsOf } from './git-credentials.ts';
import { InstallerOrigin } from './installer.ts';
import type { Jobs } from './jobs.ts';
import { localOrigin } from './local.ts';
import type { Origin } from './origin.ts';
import { TAR_TYPES, tarOrigin } from './tar-origin.ts';

interface RemoteRequest extends Offer {
  address: string;
  tofu: Binary;
  redactor: Redactor;
  signal: AbortSignal;
}

const MAX_FORWARDS = 10;

/** Chooses how a remote address is fetched, and which directory of the package is the module. */
export async function locateRemote(request: RemoteRequest, jobs: Jobs): Promise<{ origin: Origin; subdir: string }> {
  let address = parseAddress(request.address);
  for (let forwards = 0; forwards <= MAX_FORWARDS; forwards++) {
    const current = address;
    const { getter, subdir } = current;
    hideSecrets(current, request);
    const archive = archiveType(current);
    if (!archive && parameter(current, 'checksum')) throw new Error('only an archive can have a checksum');
    if (getter === 'git') return { origin: new GitOrigin(current, request), subdir };
    if (archive && TAR_TYPES.includes(archive)) return { origin: tarOrigin(current, request), subdir };
    if (!archive && getter === 'file') return { origin: localOrigin(current), subdir: '' };
    const asks = !archive && (getter === 'http' || getter === 'https');
    const next = asks && (await jobs.run('check', request.signal, (job) => forwardedAddress(current, request, job)));
    if (!next) return { origin: new InstallerOrigin(current, request), subdir };
    address = next;
  }
  throw new Error(`the address was forwarded more than ${MAX_FORWARDS} times`);
}

/** A server may repeat a password outside any URL. */
function hideSecrets(address: Address, { credentials, redactor }: RemoteRequest): void {
  const { logins, ...rest } = gitCredentials(credentials, address);
  const embedded = parseLogins(address.location.match(/^https?:\/\/[^/]*/i)?.[0] ?? '');
  for (const secret of secretsOf({ ...rest, logins: [...logins, ...embedded] })) redactor.addValue(secret);
}
