import { fingerprint } from '../../common/digest.ts';
import type { Artifact } from '../protocol/module.ts';
import { send, successful } from './http.ts';
import type { Origin } from './origin.ts';
import { parseChecksum, unpackTarball } from './tarball.ts';

export function fluxOrigin({ url, digest }: Artifact): Origin {
  return {
    key: fingerprint('flux', url),
    pin: digest,
    async download(job) {
      const checksum = parseChecksum(digest);
      // Flux serves it inside the cluster, so it needs no proxy and no login.
      const content = successful(await send(url, { env: {}, signal: job.signal }));
      return { directory: await unpackTarball(content, { checksum }, job), revision: digest };
    },
  };
}
