import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import type { SecretObject } from '../support/workspace-handle.ts';
import { type Known, runsThatWokeLate } from './audit.ts';
import { isLockOfStruckInit, waitsForStrayParts, whyPartIsLeft } from './left-by-faults.ts';
import { allPids, commandLineOf, directoryOf } from './processes.ts';
import type { Stage } from './stage.ts';
import { firstNameOf } from './users.ts';
import type { Verdicts } from './verdicts.ts';

const UID = /^[0-9a-f]{8}-/;
/** The backend makes these for each config, and tofu cannot delete its default workspace. */
const BACKEND_DEFAULT = /tfstate-default-/;

/** What is still there once every Workspace is gone. */
export async function leftovers(stage: Stage, known: Known, verdicts: Verdicts): Promise<string[]> {
  const { api, pods } = stage;
  const disks = [...pods.map(({ disk }) => disk), ...(stage.kubelet?.containers ?? []).map(({ workRoot }) => workRoot)];
  const found = allPids()
    .filter((pid) => disks.some((disk) => directoryOf(pid).startsWith(disk)))
    .map((pid) => `process ${commandLineOf(pid)}`);
  for (const directory of pods.flatMap(({ disk }) => [disk, join(disk, 'private')]).filter(existsSync))
    found.push(...readdirSync(directory).flatMap((name) => (UID.test(name) ? `directory ${directory}/${name}` : [])));
  found.push(...((await stage.kubelet?.pods()) ?? []).map(({ metadata }) => `Pod ${metadata.name}`));

  const secrets = await api.list<SecretObject>('/api/v1/secrets');
  const isEmptyByDesign = (name: string): boolean => {
    const owner = name.match(/tfstate-(.+)-state$/)?.[1];
    const packed = secrets.find(({ metadata }) => metadata.name === `tfstate-${owner}-state`)?.data?.tfstate;
    const state = packed && JSON.parse(gunzipSync(Buffer.from(packed, 'base64')).toString());
    if (!state || state.resources?.length > 0) return false;
    // One that an apply has written has a higher serial, even once it is empty again.
    const isWritten = state.serial > 1;
    if (isWritten && !runsThatWokeLate(owner, known).some(({ operation }) => operation === 'destroy')) return false;
    const why =
      known.dossierOf(owner).runs.size > 0
        ? `that a late ${isWritten ? 'destroy' : 'plan'} made again`
        : 'of a Workspace deleted before its first apply';
    verdicts.count(`kept: the empty backend state ${why}`, owner);
    return true;
  };
  const recordOf = ({ labels }: SecretObject['metadata']): string => `tofu-${labels?.['opentofu.upbound.io/record']}`;
  const isPartWithoutRecord = (part: SecretObject['metadata']): boolean =>
    'opentofu.upbound.io/blob' in (part.labels ?? {}) &&
    !secrets.some(({ metadata }) => metadata.name === recordOf(part));
  const waitsForSweep = (record: string, key: string): boolean => {
    const packed = secrets.find(({ metadata }) => metadata.name === record)?.data?.['record.json.gz'];
    if (!packed) return false;
    const partAges = secrets
      .filter(({ metadata }) => recordOf(metadata) === record && metadata.name !== record)
      .map(({ metadata }) => Date.now() - Date.parse(metadata.creationTimestamp));
    const isSaidToBeRemoved = pods.some(({ deleted }) => deleted.has(key) && !deleted.get(key).recordKeptIn);
    return waitsForStrayParts(gunzipSync(Buffer.from(packed, 'base64')).toString(), partAges, isSaidToBeRemoved);
  };
  for (const { metadata } of secrets) {
    if (metadata.namespace === 'default' || BACKEND_DEFAULT.test(metadata.name)) continue;
    // Kubernetes' garbage collector, which does not run here, removes what a Workspace owns.
    if (metadata.ownerReferences?.length || isEmptyByDesign(metadata.name)) continue;
    const key = metadata.annotations?.['opentofu.upbound.io/workspace'];
    const owner = firstNameOf(key?.split('/').at(-1));
    const { toReview, adriftSince, isSavedLate, lastWrites } = known.dossierOf(owner);
    const part = {
      createdAt: Date.parse(metadata.creationTimestamp),
      recordWrittenAt: lastWrites.get(recordOf(metadata)),
      isDeleted: pods.some(({ deleted }) => deleted.has(key)),
    };
    const why = isPartWithoutRecord(metadata) && whyPartIsLeft(part, known);
    if (toReview.length > 0 || adriftSince || isSavedLate)
      verdicts.count('kept: a record with unacknowledged losses or a late state', owner);
    else if (why) verdicts.count(`kept for a week: a part without a record, ${why}`, metadata.name);
    else if (waitsForSweep(recordOf(metadata), key))
      verdicts.count('kept for an hour: an empty record that was left to the sweep, with a stray part', owner);
    else found.push(`Secret ${metadata.name} of ${owner}`);
  }

  const leases = (await api.list('/apis/coordination.k8s.io/v1/leases'))
    .filter(({ metadata }) => metadata.namespace !== 'kube-system' && !BACKEND_DEFAULT.test(metadata.name))
    .filter(({ metadata }) => {
      if (!isLockOfStruckInit(metadata.annotations?.['app.terraform.io/lock-info'], known)) return true;
      verdicts.count(
        'kept: the lock of an init that a kill or an outage struck while it made an empty state',
        metadata.name,
      );
      return false;
    })
    .map(({ metadata }) => metadata.name)
    .filter((name) => !isEmptyByDesign(name));
  found.push(...leases.filter((name) => name.includes('tfstate')).map((name) => `Lease ${name}`));
  // One for each replica, and the leader's.
  const ours = leases.filter((name) => !name.includes('tfstate'));
  if (ours.length > pods.length + 1) found.push(`Leases ${ours.join(', ')}`);
  return found;
}
