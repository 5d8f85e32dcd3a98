import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { poll } from '../../src/dev/cluster/poll.ts';
import { conditionOf, describeCondition, type ObjectHandle } from '../support/object-handle.ts';
import { stored } from '../support/records.ts';
import type { Tenant } from '../support/tenant.ts';
import type { Fields, WorkspaceHandle } from '../support/workspace-handle.ts';
import type { Observation, Published } from './compare.ts';
import { parseExact, roundAsApiServer } from './exact-json.ts';
import type { Setup, Step } from './model.ts';
import { writeModule } from './module-files.ts';
import type { Inputs } from './render.ts';
import type { Rig } from './rig.ts';
import { parseState, readBackend } from './state.ts';
import { World } from './world.ts';

const PAUSED = 'crossplane.io/paused';
const REQUESTED_AT = 'crossplane.io/reconcile-requested-at';

/** Runs a series as one Workspace. It is paused between steps, so that it sees all the edits of a step at once. */
export class ProviderSide {
  readonly world: World;
  readonly #rig: Rig;
  readonly #tenant: Tenant;
  readonly #setup: Setup;
  readonly #sourceDirectory: string;
  #workspace: WorkspaceHandle;
  #secret: ObjectHandle;
  #requests = 0;

  constructor(rig: Rig, tenant: Tenant, setup: Setup, directory: string) {
    this.#rig = rig;
    this.#tenant = tenant;
    this.#setup = setup;
    this.#sourceDirectory = join(directory, 'source');
    this.world = new World(join(directory, 'provider-world'));
  }

  async run({ operation, incidents }: Step, inputs: Inputs): Promise<Observation> {
    for (const incident of incidents) this.world.undergo(incident);
    if (incidents.some(({ kind }) => kind === 'lose-disk')) this.#loseDisk();
    const forProvider = await this.#prepare(inputs);
    if (operation === 'destroy') await this.#workspace.delete();
    const object = await this.#reconcile(forProvider);
    const published = object && !object.metadata.deletionTimestamp ? await this.#published(object) : undefined;
    if (object) await this.#pause();

    const [synced, upToDate] = ['Synced', 'UpToDate'].map((type) => object && conditionOf(object, type));
    const outcome = object ? outcomeOf(synced, upToDate) : 'succeeded';
    const checks = object?.status.atProvider?.failedChecks ?? [];
    return {
      outcome,
      errors: outcome === 'succeeded' ? [] : [synced, upToDate].map(describeCondition),
      state: await parseState(await this.#readState()),
      files: this.world.files(),
      ledger: this.world.ledger(),
      published,
      failedChecks:
        operation === 'apply' && outcome === 'succeeded'
          ? Object.fromEntries(checks.map(({ address, message }) => [address, message]))
          : undefined,
    };
  }

  /** Orphans a Workspace that a failed destroy or a difference has left, so that it slows no other series. */
  async close(): Promise<void> {
    if (!(await this.#workspace?.find())) return;
    await this.#workspace.patch({ spec: { managementPolicies: ['Observe'] } });
    await this.#workspace.delete();
    if (await this.#workspace.find()) await this.#workspace.annotate({ [PAUSED]: null });
  }

  logLines(): string[] {
    return this.#workspace?.logLines() ?? [];
  }

  #loseDisk(): void {
    const { workRoot } = this.#rig.provider;
    for (const parent of [workRoot, join(workRoot, 'private')])
      rmSync(join(parent, this.#workspace.uid), { recursive: true, force: true });
  }

  /** Puts the inputs that the Workspace refers to in place, and returns those that go into `spec.forProvider`. */
  async #prepare({ files, vars, varmap, secretVars }: Inputs): Promise<Fields> {
    const forProvider = {
      ...(await this.#publishModule(files)),
      vars: Object.entries(vars).map(([key, value]) => ({ key, value })),
      varmap,
    };
    if (this.#workspace) await this.#secret.patch({ stringData: { vars: secretVars } });
    else await this.#createPaused(forProvider, secretVars);
    return forProvider;
  }

  async #createPaused(forProvider: Fields, secretVars: string): Promise<void> {
    const tenant = this.#tenant;
    this.#secret = await tenant.secret({ vars: secretVars });
    const configuration = this.#setup.state === 'backend' ? tenant.kubernetesBackend('provider') : undefined;
    this.#workspace = await tenant.workspace(
      {
        ...forProvider,
        varFiles: [{ source: 'SecretKey', format: 'JSON', secretKeyRef: tenant.keyRef(this.#secret, 'vars') }],
        env: [{ name: 'TF_VAR_world', value: this.world.directory }],
        // With this, one failed step is one failed apply, as it is under plain tofu.
        maxApplyAttempts: 1,
      },
      { config: await tenant.config({ configuration }), annotations: { [PAUSED]: 'true' } },
    );
  }

  async #publishModule(files: Inputs['files']): Promise<{ source: string; module: string }> {
    const cwd = this.#sourceDirectory;
    if (this.#setup.source === 'inline') return { source: 'Inline', module: files['main.tf'] };
    writeModule(cwd, files);
    if (this.#setup.source === 'directory') return { source: 'Remote', module: cwd };
    const git = (...args: string[]) => execa('git', args, { cwd, env: this.#rig.env, extendEnv: false });
    if (!this.#workspace) await git('init', '--initial-branch=main');
    await git('add', '--all');
    await git('-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '--allow-empty', '--message=Edit');
    return { source: 'Remote', module: `git::file://${cwd}?ref=main` };
  }

  /** Resumes the Workspace and waits until the provider has no more to do. Returns it, unless it is gone. */
  async #reconcile(forProvider: Fields) {
    const token = `step-${++this.#requests}`;
    const annotations = { [PAUSED]: null, [REQUESTED_AT]: token };
    await this.#workspace.patch({ metadata: { annotations }, spec: { forProvider } });
    return this.#afterPass('to handle the request', (object, isIdle) => {
      if (object.status?.lastHandledReconcileAt !== token) return false;
      if (conditionOf(object, 'Synced')?.reason !== 'ReconcileError') return isIdle;
      // A destroy whose plan fails is no attempt, so it never comes to RetriesExhausted.
      if (/cannot destroy/.test(conditionOf(object, 'Synced').message))
        if (object.status.atProvider?.lastApply?.operation !== 'destroy') return true;
      return !['Applying', 'ApplyFailed'].includes(conditionOf(object, 'UpToDate')?.reason);
    });
  }

  /** The passes over one Workspace never overlap, so none is running once the condition says that it is paused. */
  async #pause(): Promise<void> {
    await this.#workspace.annotate({ [PAUSED]: 'true' });
    await this.#afterPass('to pause', (object) => conditionOf(object, 'Synced')?.reason === 'ReconcilePaused');
  }

  /** Reads the Workspace after each reconcile, until it is gone or `isDone`. Reading it more often would slow the test. */
  async #afterPass(what: string, isDone: (object, isIdle: boolean) => boolean) {
    const workspace = this.#workspace;
    const probe = async () => {
      const pass = this.#rig.takeEndedPass(workspace.uid);
      if (!pass) return false;
      const text = await workspace.text().catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));
      const object = text && parseExact(text);
      return (!object || isDone(object, pass.isIdle)) && { object };
    };
    const explain = async () => (await workspace.conditions()).map(describeCondition).join('\n');
    return (await poll(`the Workspace ${what}`, probe, { explain })).object;
  }

  async #published({ status }): Promise<Published> {
    return {
      // Go and JavaScript write some doubles differently, and this makes the spelling the same.
      status: roundAsApiServer(status.atProvider?.outputs ?? {}),
      secret: (await this.#workspace.connectionSecret()) ?? {},
    };
  }

  async #readState(): Promise<string | undefined> {
    if (this.#setup.state === 'backend') return readBackend(this.#tenant, this.#workspace.name, 'provider');
    return (await stored(this.#rig, this.#workspace)).state();
  }
}

function outcomeOf(synced, upToDate): string {
  if (synced.status === 'True') return upToDate.reason === 'NoChanges' ? 'succeeded' : upToDate.reason;
  return ['RetriesExhausted', 'ApplyFailed', 'ReconcileError'].includes(upToDate.reason) ? 'failed' : upToDate.reason;
}
