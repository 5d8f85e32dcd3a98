import { join, resolve } from 'node:path';
import type { Content } from '../../common/content.ts';
import { messageOf } from '../../common/errors.ts';
import type { Import, Plan, Purpose } from '../protocol/plan.ts';
import { DEFAULT_WORKSPACE, NO_STATE, parseState, type State } from '../protocol/state.ts';
import { contentOf, ifPresent, removeAll, replaceFile } from '../system/files.ts';
import {
  asksToMigrate,
  isOn,
  isTargeted,
  lockOptions,
  optionsForApply,
  optionsForInit,
  optionsForPlan,
  planAlike,
  valuesOf,
  variableOptions,
  withoutBackendConfig,
  withoutReserved,
} from './arguments.ts';
import { BACKEND_NOTE, type Backend, localBackendAt, REMOTE_BACKENDS, readBackend, withBackend } from './backend.ts';
import { type Binary, isAtLeast } from './binaries.ts';
import { type CommandOptions, CommandRunner, type Invocation, type RunControl } from './command.ts';
import { moduleDirectories } from './configuration.ts';
import { lacksWorkspace, matchesDiagnostic } from './diagnostics.ts';
import { withImport } from './import-block.ts';
import { stateInPlan } from './plan-file.ts';
import { changesInOutline } from './plan-json.ts';
import { PlanReader, type StreamedPlan } from './plan-reader.ts';
import { withoutProvidersEnv } from './reattach.ts';
import { ignoredRequirements, type Requirement } from './required-version.ts';
import { passVariablesViaEnv, removeVariableLinks } from './saved-plan-variables.ts';
import { endsOfPlan, type PlanJsonReader, readOutline } from './show.ts';
import { UserArguments, type UserCommand } from './user-arguments.ts';

export interface TofuOptions extends CommandOptions {
  /** The name of the tofu workspace. */
  workspace: string;
  /** -var and -var-file options for every command. */
  variables: string[];
  /** The user's own arguments. */
  args: Record<UserCommand, string[]>;
  /** Whether commands on the state, which run no provider, are spared from checking them. */
  skipsProviders?: boolean;
  /** For a preview. `read`: init must make no workspace. `replaced`: the user's settings are for another backend. */
  backendUse?: 'read' | 'replaced' | undefined;
}

export type ShowControl = Pick<RunControl, 'signal' | 'env'>;

export interface PlanOptions extends Pick<RunControl, 'signal' | 'env' | 'onMessage'> {
  replace?: string[] | undefined;
  importing?: Import | undefined;
  /** A saved plan replaces the last one of the same name, which by default is its purpose. */
  name?: string | undefined;
}

const QUIET = ['-json', '-no-color', '-input=false'];

/** The tofu commands of one Workspace. */
export class Tofu {
  readonly #options: TofuOptions;
  readonly #commands: CommandRunner;
  readonly #user: UserArguments;
  #lastState: State | undefined;

  constructor(options: TofuOptions) {
    const env = { ...options.env };
    if (options.workspace !== DEFAULT_WORKSPACE) env.TF_WORKSPACE = options.workspace;
    this.#options = { ...options, env };
    this.#commands = new CommandRunner(this.#options);
    this.#user = new UserArguments(options.args, env);
  }

  /** What tofu runs with, and passes on to its plugins. */
  get env(): Readonly<Record<string, string>> {
    return this.#options.env;
  }

  get binary(): Binary {
    return this.#options.binary;
  }

  get version(): string {
    return this.#options.binary.version;
  }

  /** The last state that was read, which after a failed command is the one that it left. */
  get lastState(): State | undefined {
    return this.#lastState;
  }

  get directory(): string {
    return this.#options.directory;
  }

  get workspace(): string {
    return this.#options.workspace;
  }

  get dataDirectory(): string {
    return resolve(this.#options.directory, this.#options.env.TF_DATA_DIR || '.terraform');
  }

  /** Where tofu keeps the state when no backend is declared. */
  get localStateFile(): string {
    const { directory, workspace } = this.#options;
    const folder = workspace === DEFAULT_WORKSPACE ? directory : join(directory, 'terraform.tfstate.d', workspace);
    return join(folder, 'terraform.tfstate');
  }

  get upgradesOnInit(): boolean {
    return isOn(this.#user.of('init'), 'upgrade');
  }

  /** Whether the user wants the state to follow a change of backend. */
  get migratesState(): boolean {
    return asksToMigrate(this.#user.of('init'));
  }

  /** The directories that init takes providers from, in place of any registry. */
  get pluginDirectories(): string[] {
    return valuesOf(this.#user.of('init'), 'plugin-dir');
  }

  get destroysEverything(): boolean {
    return !isTargeted(this.#user.of('destroy'));
  }

  /** Whether a plan made with `planArgs` is also the one that `applyArgs` ask for. */
  get checkCanBeApplied(): boolean {
    return planAlike(this.#user.of('plan'), this.#user.of('apply'));
  }

  /** Masks the resource IDs that its commands have come upon. */
  maskIds(text: string): string {
    return this.#commands.maskIds(text);
  }

  /** Where a saved plan is. */
  fileOf({ savedAs }: Pick<Plan, 'savedAs'>): string | undefined {
    return savedAs && join(this.#options.scratch, `${savedAs}.tfplan`);
  }

  /** What the last init found; undefined if no backend is declared. */
  backend(): Promise<Backend | undefined> {
    return readBackend(this.dataDirectory);
  }

  /**
   * Configures the backend afresh, as in a new pod. `isNew` says that the tofu workspace most likely does not exist
   * yet.
   */
  async init(env: Record<string, string | undefined>, signal: AbortSignal, isNew = false): Promise<void> {
    await removeAll(join(this.dataDirectory, BACKEND_NOTE));
    await removeAll(join(this.dataDirectory, 'environment'));
    const { backendUse } = this.#options;
    const user = this.#user.handOver('init', 'init', (args) =>
      optionsForInit(backendUse === 'replaced' ? withoutBackendConfig(args) : args),
    );
    const init = { args: ['init', ...QUIET, ...this.#options.variables, ...user.args], operation: 'init', signal };
    // Init installs the providers that only a state needs if that state's workspace is selected. It fails if the selected
    // workspace does not exist yet, so the likelier way is tried first, and then the other.
    const selected = { ...env, ...user.env };
    const unselected = { ...selected, TF_WORKSPACE: undefined };
    // An odd name is always put to init, which refuses it before it is used in a path.
    const startsUnselected = isNew && /^\w[\w.-]*$/.test(this.workspace);
    try {
      await this.#commands.run({ ...init, env: startsUnselected ? unselected : selected });
    } catch (error) {
      if (backendUse === 'read' || !lacksWorkspace(error)) throw error;
      await this.#commands.run({ ...init, env: startsUnselected ? selected : unselected });
    }
  }

  /** The requirements in .tf files that this tofu does not meet. Call after init, which installs the child modules. */
  async ignoredRequirements(signal: AbortSignal): Promise<Requirement[]> {
    const { directory, scratch } = this.#options;
    const modules = await moduleDirectories(directory, this.dataDirectory);
    return ignoredRequirements(modules.values(), scratch, (other) => {
      const runner = new CommandRunner({ ...this.#options, directory: other, env: {}, onLog: undefined });
      return runner.run({ args: ['get', '-json'], operation: 'get', signal });
    });
  }

  /** Plans without a lock: applying takes one, and refuses a plan whose state has changed since. */
  async plan(purpose: Purpose, options: PlanOptions): Promise<Plan> {
    const { plan, account } = await this.#plan(purpose, options, options.name ?? purpose).catch((error: unknown) => {
      // The remote backend, for a workspace that it runs remotely.
      if (!matchesDiagnostic(error, /^Saving a generated plan is currently not supported/)) throw error;
      return this.#plan(purpose, options, undefined);
    });
    const runsRemotely = await this.#runsRemotely();
    // A remote run without changes is over, and cannot be applied.
    if (!plan.hasChanges) return runsRemotely && account === 'absent' ? { ...plan, savedAs: undefined } : plan;
    if (account === 'whole') return plan;
    // What the stream has left out must not hide a deletion from those who would have to approve it.
    const unknown = { ...plan, isUnknown: true, savedAs: undefined };
    if (!plan.savedAs) return unknown;
    try {
      return {
        ...plan,
        ...changesInOutline(await this.showJson(plan, readOutline, { signal: options.signal, env: options.env })),
      };
    } catch (cause) {
      options.signal.throwIfAborted();
      // Only a workspace's administrators may read a remote run's plan.
      if (runsRemotely) return unknown;
      throw new Error(`tofu's account of the plan is incomplete; the disk may be full: ${messageOf(cause)}`, { cause });
    }
  }

  async #plan(
    purpose: Purpose,
    { signal, replace = [], importing, env, onMessage }: PlanOptions,
    savedAs: string | undefined,
  ): Promise<StreamedPlan> {
    const file = this.fileOf({ savedAs });
    const replacements = replace.map((address) => `-replace=${address}`);
    const reader = new PlanReader({ purpose, savedAs, replacements, importing });
    const user = this.#user.handOver(purpose, 'plan', purpose === 'plan' ? withoutReserved : optionsForPlan);
    const mode = [...(file ? [`-out=${file}`] : []), ...(purpose === 'destroy' ? ['-destroy'] : []), ...replacements];
    const { directory, variables } = this.#options;
    if (importing) this.#commands.noteId(importing.id);
    const { code } = await withImport(directory, importing, (targets) =>
      this.#commands.run({
        args: ['plan', ...QUIET, '-detailed-exitcode', '-lock=false', ...mode, ...targets, ...variables, ...user.args],
        env: { ...env, ...user.env },
        operation: 'plan',
        successCodes: [0, 2],
        signal,
        onMessage: (message) => {
          reader.note(message);
          onMessage?.(message);
        },
        onFailure: () => this.state(signal),
      }),
    );
    return reader.finish(code === 2);
  }

  /** Applies the plan's file. Without one, tofu plans again with the same options, and applies that. */
  async apply(plan: Plan, control: RunControl): Promise<void> {
    const { binary, directory, variables } = this.#options;
    const operation = plan.purpose === 'destroy' ? 'destroy' : 'apply';
    // Otherwise a destroy that leaves something behind, as `destroy = false` asks, ends as a failure.
    const mayForget = operation === 'destroy' && isAtLeast(binary, '1.12') ? ['-suppress-forget-errors'] : [];
    const run = ([command = '', ...args]: string[], env: RunControl['env']): Promise<unknown> =>
      this.#commands.run({
        ...control,
        args: [command, ...mayForget, ...args],
        env: { ...control.env, ...env },
        operation,
        onFailure: () => this.state(control.signal),
      });
    const file = this.fileOf(plan);
    if (!file) {
      const user = this.#user.handOver(operation, operation, withoutReserved);
      await withImport(directory, plan.importing, (targets) =>
        run(
          [operation, ...QUIET, '-auto-approve', ...plan.replacements, ...targets, ...variables, ...user.args],
          user.env,
        ),
      );
      return;
    }
    const options = this.#user.handOver(operation, 'apply', optionsForApply);
    // tofu refuses other values than those that the plan was made with.
    const planned = this.#user.handOver(plan.purpose, 'apply', variableOptions);
    if (isAtLeast(binary, '1.11')) {
      const inherited = [planned, options].flatMap(({ env }) => env.TF_CLI_ARGS_apply ?? []).join(' ') || undefined;
      const args = ['apply', ...QUIET, ...variables, ...planned.args, ...options.args, file];
      await run(args, { ...options.env, TF_CLI_ARGS_apply: inherited });
      return;
    }
    try {
      const env = await passVariablesViaEnv(directory, [...variables, ...planned.args]);
      await run(['apply', ...QUIET, ...options.args, file], { ...env, ...options.env });
    } finally {
      await removeVariableLinks(directory);
    }
  }

  /** The plan as a person would read it, with what the module marks sensitive left out, and then its warnings. */
  async show(plan: Plan, control: ShowControl): Promise<string> {
    const text = await this.#commands.read(this.#show(plan, [], control), endsOfPlan);
    return [text, ...plan.warnings.map((warning) => `${warning}\n`)].join('\n');
  }

  /** What `read` takes from the plan as JSON. */
  showJson<T>(plan: Plan, read: PlanJsonReader<T>, control: ShowControl): Promise<T> {
    return this.#commands.read(this.#show(plan, ['-json'], control), read);
  }

  async forget(addresses: string[], control: RunControl): Promise<void> {
    const backup = `-backup=${join(this.#options.scratch, 'forget.backup')}`;
    await this.#commands.run(await this.#onState('state rm', [backup, '--', ...addresses], control));
  }

  #show(plan: Plan, format: string[], control: ShowControl): Invocation {
    const { args, env } = this.#user.handOver(plan.purpose, 'show', variableOptions);
    return {
      args: ['show', ...format, '-no-color', ...this.#options.variables, ...args, this.fileOf(plan) ?? ''],
      env: { ...control.env, ...env },
      signal: control.signal,
    };
  }

  /** The state as it was stored when the plan was made. */
  async stateBefore(plan: Plan, signal: AbortSignal): Promise<State> {
    // A plan's own copy already has what it is going to import.
    const file = this.fileOf(plan);
    const state = file && !plan.changes.some(({ importing }) => importing) && (await stateInPlan(file));
    return state ? this.#read(state) : this.state(signal);
  }

  async state(signal: AbortSignal): Promise<State> {
    const local = (await this.backend()) ? undefined : await ifPresent(parseState(contentOf(this.localStateFile)));
    const state = local ?? (await this.#pull({ signal }, async (pulled) => (pulled ? parseState(pulled) : NO_STATE)));
    if (!state) throw new Error('tofu state pull printed something that is not a version 4 state');
    return this.#read(state);
  }

  /** What `read` takes from the state, decrypted. Call it only if there is one. */
  pull<T>(read: (state: Content) => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.#pull({ signal }, (pulled) => read(pulled ?? Buffer.alloc(0)));
  }

  /** The state that a workspace has in another backend, decrypted. Empty if there is none. */
  async pullFrom(backend: Backend, workspace: string, signal: AbortSignal): Promise<Content> {
    const { directory, scratch } = this.#options;
    const file = join(scratch, 'pulled.tfstate');
    await withBackend(backend, { directory, dataDirectory: this.dataDirectory, scratch }, (dataDirectory) => {
      const env = { TF_DATA_DIR: dataDirectory, TF_WORKSPACE: workspace };
      return this.#pull({ signal, env }, (pulled) => replaceFile(file, pulled ?? ''));
    });
    return contentOf(file);
  }

  /** tofu refuses if the backend has a newer state, or one of another lineage that is not empty. */
  async pushState(content: Content, signal: AbortSignal): Promise<void> {
    const file = join(this.#options.scratch, 'push.tfstate');
    await replaceFile(file, content);
    // "state push" takes only plain text, and only "state pull" decrypts.
    if (!(await parseState(contentOf(file))))
      await replaceFile(file, await this.pullFrom(localBackendAt(file), DEFAULT_WORKSPACE, signal));
    await this.#commands.run(await this.#onState('state push', [file], { signal }));
  }

  async forceUnlock(lockId: string, signal: AbortSignal): Promise<void> {
    await this.#commands.run(await this.#onState('force-unlock', ['-force', '--', lockId], { signal }));
  }

  /** tofu refuses if the workspace still holds a resource. */
  async deleteWorkspace(signal: AbortSignal): Promise<void> {
    const { workspace } = this.#options;
    // The cloud backend runs no command with the default workspace selected, and its workspaces hold more than a state.
    if (workspace === DEFAULT_WORKSPACE || (await this.backend())?.type === 'cloud') return;
    try {
      await this.#commands.run(
        await this.#onState('workspace delete', ['--', workspace], {
          env: { TF_WORKSPACE: DEFAULT_WORKSPACE },
          signal,
        }),
      );
    } catch (error) {
      if (!matchesDiagnostic(error, /Workspace .* doesn't exist/)) throw error;
    }
  }

  async #pull<T>(control: RunControl, read: (state: Content | undefined) => Promise<T>): Promise<T> {
    const pull = await this.#onState('state pull', [], control);
    return this.#commands.read(pull, async (output) => read(await output.json()));
  }

  async #runsRemotely(): Promise<boolean> {
    return REMOTE_BACKENDS.includes((await this.backend())?.type ?? '');
  }

  #read(state: State): State {
    this.#lastState = state;
    return this.#commands.noteSecretsOf(state);
  }

  /** Gives a command the variables that init had, which are all that a backend or its encryption can depend on. */
  async #onState(command: string, operands: string[], control: RunControl): Promise<Invocation> {
    const takesLock = !['state pull', 'force-unlock'].includes(command);
    const user = this.#user.handOver('init', command, (args) => [
      ...variableOptions(args),
      ...(takesLock ? lockOptions(args) : []),
    ]);
    const args = [...command.split(' '), '-no-color', ...this.#options.variables, ...user.args, ...operands];
    // With a backend that runs remotely, tofu needs the schemas in order to store a state.
    const skips = this.#options.skipsProviders && !(await this.#runsRemotely());
    const providers = skips ? await withoutProvidersEnv(this.directory) : {};
    return { ...control, args, env: { ...providers, ...control.env, ...user.env } };
  }
}
