import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { type KubeObject, objectPath } from '../../../src/dev/cluster/api-client.ts';
import type { ControlPlane } from '../../../src/dev/cluster/control-plane.ts';
import { poll } from '../../../src/dev/cluster/poll.ts';
import { currentInstallation, ensureTools } from '../../../src/dev/tools/index.ts';
import { base64, etcdCall } from '../../support/etcd.ts';

const recordKey = 'record.json.gz';

/**
 * Writes objects straight into etcd. Records and plan IDs depend on a Workspace's UID, and the API server would
 * assign a new UID to an object that is created through it.
 */
export async function restoreObjects(cluster: ControlPlane, objects: KubeObject[]): Promise<void> {
  const { mirror } = await ensureTools();
  for (const object of objects) {
    const value = JSON.stringify(object.data?.[recordKey] ? fitToThisMachine(object, mirror) : object);
    await etcdCall(cluster, 'put', { key: base64(etcdKeyOf(object)), value: base64(value) });
  }
  for (const path of objects.map(objectPath)) await poll(`${path} to be served`, () => cluster.api.find(path));
}

function etcdKeyOf({ apiVersion, kind, metadata }: KubeObject): string {
  const group = apiVersion === 'v1' ? undefined : apiVersion.split('/')[0];
  return ['/registry', group, `${kind.toLowerCase()}s`, metadata.namespace, metadata.name].filter(Boolean).join('/');
}

/** Changes the two things in a record that are true only of the time and the tools of the capture. */
function fitToThisMachine(secret: KubeObject, mirror: string): KubeObject {
  const record = JSON.parse(gunzipSync(Buffer.from(secret.data[recordKey], 'base64')).toString());
  // A killed run is waited for until its claim and grace are over. With a new fixture, or a slow clock, they are not.
  const longAgo = new Date(Date.now() - 3_600_000).toISOString();
  if (record.run?.expiresAt > longAgo) record.run.expiresAt = longAgo;
  if (record.lockFile) record.lockFile.text = withChecksumsOf(mirror, record.lockFile.text);
  return { ...secret, data: { ...secret.data, [recordKey]: gzipSync(JSON.stringify(record)).toString('base64') } };
}

/** conda-forge and a provider's makers build different files of one version, and tofu would refuse the other build. */
function withChecksumsOf(mirror: string, lockFile: string): string {
  const { os, arch } = currentInstallation().platform;
  const sha256 = (content: Buffer | string) => createHash('sha256').update(content);
  const upToChecksum = /(provider "(.+)" \{\s+version\s+= "(.+)"[^}]*?"h1:)[^"]+/g;
  return lockFile.replace(upToChecksum, (_, start, address, version) => {
    const directory = join(mirror, address, version, `${os}_${arch}`);
    const lineOf = (name: string) => `${sha256(readFileSync(join(directory, name))).digest('hex')}  ${name}\n`;
    return start + sha256(readdirSync(directory).sort().map(lineOf).join('')).digest('base64');
  });
}
