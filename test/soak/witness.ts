import { appendFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { poll } from '../../src/dev/cluster/poll.ts';
import type { SecretObject } from '../support/workspace-handle.ts';
import type { Stage } from './stage.ts';
import { firstNameOf } from './users.ts';

/** With these, a watch of Secrets can go on from where it broke off, however long ago that was. */
export const KEEP_HISTORY = ['--etcd-compaction-interval=0', '--watch-cache-sizes=secrets#0'];

export interface SeenRun {
  operation?: string;
  startedAt: string;
  expiresAt?: string;
  firstEventAt?: string;
  ended?: string;
  inPod?: object;
  process: { host: string };
  journal: Record<string, unknown>;
}

/** All that was ever stored for one Workspace. The sets hold resource IDs. */
export class Dossier {
  current = new Set<string>();
  readonly everCurrent = new Set<string>();
  /** When each was first seen in the current state. */
  readonly savedAt = new Map<string, number>();
  /** In a side version, or in a state that the backend refused. */
  readonly aside = new Set<string>();
  readonly tainted = new Set<string>();
  /** IDs, and `<run> <address>` for a creation that never got one. */
  readonly reported = new Set<string>();
  readonly runs = new Map<string, SeenRun>();
  /** When a record was first seen without each run. */
  readonly closedAt = new Map<string, number>();
  /** Each write of a claim, with the replica that held it then. */
  readonly claims: { run: string; host: string; instance: string; expiresAt: number }[] = [];
  /** When each of its records was last seen to be written, by the name of the Secret. */
  readonly lastWrites = new Map<string, number>();
  /** The addresses that the record lists now. */
  unrecorded: string[] = [];
  /** What a person has yet to look at, and so outlives the Workspace: side versions and the IDs of strays. */
  toReview: string[] = [];
  acknowledgements = 0;
  /** What left `toReview` without an acknowledgement, and without having come into the state. */
  readonly dropped: string[] = [];
  /** When the record got a current state that no Workspace has taken on. */
  adriftSince: number | undefined;
  /** The name whose record has the state, if it has moved. */
  holder: string | undefined;
  /** Whether a pod has saved or reported something into the record of an earlier name. */
  isSavedLate = false;
  /** What the state had lost when a person was told that a tofu which woke late had written over it. */
  readonly overwritten = new Set<string>();
  hasBackend = false;

  review(items: string[], acknowledgements = this.acknowledgements): void {
    const accountedFor = [...items, ...[...this.current].map((id) => `unrecorded ${id}`)];
    if (acknowledgements === this.acknowledgements)
      this.dropped.push(...this.toReview.filter((item) => !accountedFor.includes(item)));
    Object.assign(this, { toReview: items, acknowledgements });
  }
}

/** Reads every version of every Secret, by the documented format and with none of the provider's code. */
export class Witness {
  readonly #stage: Stage;
  readonly #logFile: string;
  readonly #dossiers = new Map<string, Dossier>();
  readonly #parts = new Map<string, string>();
  #version = '1';

  constructor(stage: Stage, logFile: string) {
    this.#stage = stage;
    this.#logFile = logFile;
  }

  of(workspace: string): Dossier {
    if (!this.#dossiers.has(workspace)) this.#dossiers.set(workspace, new Dossier());
    return this.#dossiers.get(workspace);
  }

  async watch(): Promise<void> {
    const { apiServer, ended: signal } = this.#stage;
    const options = { ca: apiServer.ca, headers: { authorization: `Bearer ${apiServer.tokens.admin}` }, signal };
    while (!signal.aborted) {
      const url = `${apiServer.url}/api/v1/secrets?watch=true&resourceVersion=${this.#version}`;
      await new Promise((resolve) => {
        const follow = (input: IncomingMessage) => {
          input.on('close', resolve);
          const lines = createInterface({ input }).on('error', resolve);
          lines.on('line', (line) => input.statusCode === 200 && line.endsWith('}}') && this.#see(JSON.parse(line)));
        };
        get(url, options, follow).on('error', resolve);
      });
      await delay(300);
    }
  }

  async catchUp(): Promise<void> {
    const metadata = { name: `witness-${Date.now()}`, namespace: 'default' };
    const marker = await this.#stage.api.create({ apiVersion: 'v1', kind: 'Secret', metadata });
    await poll('the watch of Secrets', () => Number(this.#version) >= Number(marker.metadata.resourceVersion));
  }

  #see({ type, object: { metadata, data = {} } }: { type: string; object: SecretObject }): void {
    if (type === 'ERROR') return;
    this.#version = metadata.resourceVersion;
    const name = metadata.annotations?.['opentofu.upbound.io/workspace']?.split('/').at(-1);
    const owner = firstNameOf(name);
    if (data['record.json.gz'] && type !== 'DELETED') this.of(owner).lastWrites.set(metadata.name, Date.now());
    if (data['record.json.gz'] && !this.#holdsState(name, metadata.name, unpack(data['record.json.gz']))) return;
    if (type === 'DELETED' && data['record.json.gz']) {
      this.of(owner).review([]);
      this.of(owner).adriftSince = undefined;
    }
    if (type === 'DELETED') return;
    if (data.part) this.#parts.set(metadata.name, data.part);
    if (data['record.json.gz']) this.#seeRecord(owner, metadata.name, data['record.json.gz']);
    if (!data.tfstate) return;
    this.of(metadata.labels.tfstateWorkspace).hasBackend = true;
    this.#seeState(metadata.labels.tfstateWorkspace, 'current', data.tfstate);
  }

  /** Of the records that a renamed Workspace has had, follows the one that has the state. */
  #holdsState(name: string, secretName: string, { moved, movedFrom, states, unrecorded }): boolean {
    const owner = firstNameOf(name);
    const dossier = this.of(owner);
    if (movedFrom?.isPending && !moved) dossier.holder = name;
    if (name === (dossier.holder ?? owner)) return true;
    if (moved && !moved.isComplete) return false;
    for (const { blob } of states) this.#seeState(owner, 'side', this.#parts.get(`${secretName}-${blob.id}-0`));
    for (const { id, address } of unrecorded) {
      if (id) dossier.reported.add(id);
      else for (const [runId, { ended }] of dossier.runs) if (ended) dossier.reported.add(`${runId} ${address}`);
    }
    dossier.isSavedLate ||= states.length > 0 || unrecorded.length > 0;
    return false;
  }

  #seeRecord(workspace: string, secretName: string, packed: string): void {
    const { run, states, unrecorded, binding, lockEvidence, acknowledgements } = unpack(packed);
    const dossier = this.of(workspace);
    const versions = states.map(({ kind, serial }) => `${kind} ${serial}`);
    this.#log(workspace, { run, versions, unrecorded, binding, lockEvidence });
    if (run) {
      const { host, instance } = run.process;
      dossier.claims.push({ run: run.id, host, instance, expiresAt: Date.parse(run.expiresAt) });
    }
    const closing = [...dossier.runs.keys()].filter((id) => id !== run?.id && !dossier.closedAt.has(id));
    for (const id of closing) dossier.closedAt.set(id, Date.now());
    // The audit goes by where tofu ran.
    if (run) dossier.runs.set(run.id, run.inPod ? { ...run, process: { host: run.inPod.pod.name } } : run);
    for (const { kind, blob } of states)
      if (kind !== 'earlier') this.#seeState(workspace, kind, this.#parts.get(`${secretName}-${blob.id}-0`));
    const sides = states.filter(({ kind }) => kind === 'side').map(({ blob }) => `side version ${blob.sha256}`);
    dossier.review([...sides, ...unrecorded.flatMap(({ id }) => (id ? `unrecorded ${id}` : []))], acknowledgements);
    const adrift = binding || run ? undefined : states.find(({ kind }) => kind === 'current');
    dossier.adriftSince = adrift && Date.parse(adrift.savedAt);
    const listedBefore = dossier.unrecorded;
    dossier.unrecorded = unrecorded.map(({ address }) => address);
    // A run's findings enter the list in the write that closes it.
    const closed = run ? undefined : [...dossier.runs].at(-1);
    for (const { id, address } of unrecorded) {
      if (id) dossier.reported.add(id);
      else if (closed?.[1].journal[address] && (closing.length > 0 || closed[1].ended))
        dossier.reported.add(`${closed[0]} ${address}`);
      // The list has an address without an ID once, so a pod that wakes has nothing to add to it.
      else if (closed?.[1].ended === 'interrupted' && listedBefore.includes(address))
        dossier.reported.add(`${closed[0]} ${address}`);
      // A pod that wakes adds what its run began after the last journal that was stored.
      else if (!listedBefore.includes(address))
        for (const [runId, { ended }] of dossier.runs) if (ended) dossier.reported.add(`${runId} ${address}`);
    }
  }

  #seeState(workspace: string, kind: string, packed: string | undefined): void {
    if (!packed) return;
    const dossier = this.of(workspace);
    const instances = (unpack(packed).resources ?? []).flatMap((resource) => resource.instances);
    const ids: string[] = instances.map(({ attributes }) => attributes.id);
    for (const { status, attributes } of instances) if (status === 'tainted') dossier.tainted.add(attributes.id);
    if (kind === 'current') for (const id of ids) if (!dossier.everCurrent.has(id)) dossier.savedAt.set(id, Date.now());
    for (const id of ids) (kind === 'current' ? dossier.everCurrent : dossier.aside).add(id);
    if (kind !== 'current' || ids.join() === [...dossier.current].join()) return;
    dossier.current = new Set(ids);
    this.#log(workspace, { current: ids });
  }

  #log(workspace: string, fields: object): void {
    appendFileSync(this.#logFile, `${JSON.stringify({ at: Date.now(), workspace, ...fields })}\n`);
  }
}

function unpack(packed: string) {
  return JSON.parse(gunzipSync(Buffer.from(packed, 'base64')).toString() || '{}');
}
