import { fingerprint, sha256 } from '../../common/digest.ts';
import { findCause, messageOf } from '../../common/errors.ts';
import { forwardAbort, Interruption } from '../../common/interruption.ts';
import { CONFIGURATION_FILE } from '../protocol/module.ts';
import type { Plan, Purpose } from '../protocol/plan.ts';
import { resourceTypeOf } from '../protocol/state.ts';
import type { Attachment } from '../relay/attachment.ts';
import { readModuleText } from '../relay/module-text.ts';
import type { Relay, RelayedCommand } from '../relay/relay.ts';
import { REMOTE_BACKENDS } from '../tofu/backend.ts';
import type { RunControl } from '../tofu/command.ts';
import { VARIABLES_FILE } from '../tofu/configuration.ts';
import { TofuError } from '../tofu/diagnostics.ts';
import type { PlanOptions, ShowControl } from '../tofu/tofu.ts';
import { type RootModule, timePlan } from './root-module.ts';

// The tofu commands that can go through the relay, and what each does if that fails.

type Relayable = RelayedCommand & { relay: Relay; textHash: string };

const TIMEOUT_GRACE_MS = 5000;
/** Where a type is missing from the schema, tofu fails, or else gives this warning. */
const MISSING_SCHEMA = /^Missing resource schema/;

/** `unsuited`: the relay is not for this module. `failed`: only plain tofu can say whether the module is at fault. */
export async function planRelayed(
  module: RootModule,
  purpose: Purpose,
  options: PlanOptions & { timeoutMs?: number | undefined },
): Promise<Plan | 'unsuited' | 'failed'> {
  const { tofu } = module;
  const stop = new AbortController();
  const unlink = forwardAbort(options.signal, stop);
  const expire = (): void => stop.abort(new Interruption('timeout', 'it took too long', TIMEOUT_GRACE_MS));
  const timer = options.timeoutMs && setTimeout(expire, options.timeoutMs);
  let lacksSchema = false;
  const onMessage: PlanOptions['onMessage'] = ({ diagnostic }) => {
    lacksSchema ||= MISSING_SCHEMA.test(diagnostic?.summary ?? '');
  };
  try {
    const command = await commandFor(module);
    if (!command || command.textHash !== module.workdir.relay?.checkedText) return 'unsuited';
    return await timePlan(module, purpose, 'relayed-plan', () =>
      whileAttached(command, stop.signal, async (env) => {
        const plan = await tofu.plan(purpose, { ...options, signal: stop.signal, env, onMessage });
        if (lacksSchema) throw new Error('the state has a resource type that the module does not name');
        return { ...plan, isRelayed: true };
      }),
    );
  } catch (error) {
    if (options.signal.aborted) throw error;
    noteFallback(module, 'plan', error);
    return 'failed';
  } finally {
    clearTimeout(timer);
    unlink();
  }
}

/** Runs `tofu show` in the way that the plan was made. */
export async function showing<T>(
  module: RootModule,
  plan: Plan,
  signal: AbortSignal,
  show: (control: ShowControl) => Promise<T>,
): Promise<T> {
  try {
    const command = plan.isRelayed && (await commandFor(module));
    if (command) return await whileAttached(command, signal, (env) => show({ signal, env }));
  } catch (error) {
    if (signal.aborted) throw error;
    noteFallback(module, 'show', error);
  }
  return show({ signal });
}

/** Once tofu has begun there is no second try, and an error that is not tofu's own makes the run count as interrupted. */
export async function applyPlan(module: RootModule, plan: Plan, control: RunControl): Promise<void> {
  const { tofu, workdir } = module;
  const watchers: (() => string)[] = [];
  const crashes = (): string => watchers.map((crash) => crash()).join('');
  const attachment = await attachForApply(module, plan, control, (crash) => watchers.push(crash)).catch(
    (error: unknown) => {
      control.signal.throwIfAborted();
      noteFallback(module, 'apply', error);
      return undefined;
    },
  );
  try {
    await tofu.apply(plan, { ...control, env: { ...control.env, ...attachment?.env }, crashes });
    if (workdir.relay?.hasFailedInApply) await workdir.noteRelay({ hasFailedInApply: undefined }).catch(() => {});
  } catch (error) {
    if (!attachment?.fault || !findCause(error, TofuError) || crashes()) throw error;
    await workdir.noteRelay({ hasFailedInApply: true }).catch(() => {});
    throw new Error(`the relay to the providers failed (${messageOf(attachment.fault)}): ${messageOf(error)}`);
  } finally {
    // A plugin that tofu has stopped properly is given time to clean up, as tofu would give it.
    await attachment?.close(control.kill ?? control.signal).catch(() => {});
  }
}

/**
 * Call once plain tofu has accepted the module. tofu does not hold a provider that it attaches to against the module's
 * version constraints, and a child module on a mounted volume can change those without an init.
 */
export async function noteChecked(module: RootModule): Promise<void> {
  // Without the note, plain tofu makes the next plan.
  const command = await commandFor(module).catch(() => undefined);
  if (command) await module.workdir.noteRelay({ checkedText: command.textHash }).catch(() => {});
}

/** Notes the types that the state may have, so that their schemas are at hand once the module no longer names them. */
export async function noteResourceTypes({ relay, tofu, workdir }: RootModule, plan: Plan): Promise<void> {
  if (!relay) return;
  const addresses = [...(tofu.lastState?.resources ?? []), ...plan.changes.map(({ address }) => address)];
  // Without the note, plain tofu makes one more plan.
  await workdir.noteRelay({ resourceTypes: typesOf(addresses) }).catch(() => {});
}

async function attachForApply(
  module: RootModule,
  plan: Plan,
  { signal, env }: RunControl,
  addCrashReader: RelayedCommand['addCrashReader'],
): Promise<Attachment | undefined> {
  const command = module.relaysApplies && (await commandFor(module));
  if (!command) return undefined;
  const obstacle = obstacleToApply(module, plan, command);
  const attachment = obstacle
    ? undefined
    : await command.relay.attach({ ...command, labels: env, addCrashReader }, signal);
  tell(module, 'apply', obstacle ? `Plain tofu applies, since ${obstacle}.` : 'The apply goes through the relay.');
  return attachment;
}

function obstacleToApply({ workdir }: RootModule, plan: Plan, { words }: RelayedCommand): string | undefined {
  if (!plan.isRelayed) return 'it made the plan';
  // The plugins of that plan would keep running beside those that apply.
  if (!plan.savedAs) return 'the apply plans again';
  // A provisioner inherits tofu's environment, so a tofu that it runs would attach to this module's plugins.
  if (words.has('local-exec')) return 'the module has the word local-exec';
  return workdir.relay?.hasFailedInApply ? 'the relay failed in an earlier apply' : undefined;
}

/** Any fault of the relay fails the command, whatever tofu says. */
async function whileAttached<T>(
  command: Relayable,
  signal: AbortSignal,
  run: (env: Record<string, string>) => Promise<T>,
): Promise<T> {
  const attachment = await command.relay.attach(command, signal);
  try {
    const result = await run(attachment.env);
    if (attachment.fault) throw attachment.fault;
    return result;
  } catch (error) {
    throw signal.aborted ? error : (attachment.fault ?? error);
  } finally {
    await attachment.close(signal);
  }
}

async function commandFor({ relay, spec, workdir, tofu }: RootModule): Promise<Relayable | undefined> {
  if (!relay || REMOTE_BACKENDS.includes(workdir.initialized?.backend ?? '')) return undefined;
  const { directory, dataDirectory, env } = tofu;
  const packages = await relay.select({ directory, dataDirectory, env });
  if (packages.length === 0) return undefined;
  const { words, hash: textHash } = await readModuleText(directory, dataDirectory);
  for (const type of [...(workdir.relay?.resourceTypes ?? []), ...typesOf(tofu.lastState?.resources ?? [])])
    words.add(type);
  // What tofu's own files say reaches a plugin only in a request.
  const files = spec.files.filter(([name]) => !CONFIGURATION_FILE.test(name) && !VARIABLES_FILE.test(name));
  const digests = files.map(([name, content]) => [name, sha256(content)]);
  const filesHash = fingerprint(workdir.tree?.id, spec.entrypoint, digests);
  return { relay, directory, dataDirectory, env, packages, words, textHash, filesHash };
}

function typesOf(addresses: string[]): string[] {
  return [...new Set(addresses.flatMap((address) => resourceTypeOf(address) ?? []))].sort();
}

function noteFallback(module: RootModule, command: string, error: unknown): void {
  // tofu's own errors are in the log already, and are most often the module's.
  const line = findCause(error, TofuError)
    ? `The ${command} failed. Plain tofu runs it again, to rule out the relay.`
    : `The ${command} did not work through the relay (${messageOf(error)}), so plain tofu runs it.`;
  tell(module, command, line);
}

function tell({ log, debug }: RootModule, command: string, line: string): void {
  log(command, line);
  debug(line);
}
