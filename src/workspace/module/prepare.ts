import type { Workspace } from '../../api/model.ts';
import type { AtProvider } from '../../api/workspace-schema.ts';
import { fingerprint, sha256 } from '../../common/digest.ts';
import { canonicalJson } from '../../common/json.ts';
import type { Secrets } from '../../common/masking/redactor.ts';
import { listSome } from '../../common/text.ts';
import { externalName } from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import type { AllowLists } from '../../policy/engine/allow-lists.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import type { RunnerEvent } from '../../runner/protocol/events.ts';
import type { ModuleInfo, ModuleSpec } from '../../runner/protocol/module.ts';
import type { Phase } from '../../runner/protocol/runner.ts';
import type { StoredRecord } from '../../state/store.ts';
import { keepInputs } from '../../state/transitions/applied.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import type { GatheredInputs } from '../inputs/gather.ts';
import type { InputSnapshot } from '../inputs/references.ts';
import { storeSnapshot } from '../inputs/snapshot.ts';
import { announcing, inStatus, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { ownership } from '../model/ownership.ts';

/** A module on which init has run. Its state is not in place yet. */
export interface PreparedModule extends ModuleInfo {
  tofu: TofuClient;
  tofuWorkspace: string;
  snapshot: InputSnapshot;
  /** What its sources and providers are held to. */
  allowLists: AllowLists[];
  /** Hash of all that people have asked for. If the record has the same, a plan's changes come from outside. */
  appliedInputsHash: string;
}

export async function* prepareModule(
  managed: Managed,
  tofu: TofuClient,
  inputs: GatheredInputs,
  allowLists: AllowLists[],
): Steps<PreparedModule> {
  const { workspace, permissions, record } = managed;
  const spec = {
    ...moduleSpecOf(workspace, inputs, tofu.redactor.secrets),
    lockFile: record.value.lockFile,
    isNew: ownership(managed).role === 'New' && !record.value.binding,
    planOnly: permissions.planOnly,
    allowLists,
  };
  const info = yield* followInit((onEvent) => tofu.prepare(spec, onEvent));
  const { snapshot, read } = inputs;
  const appliedInputsHash = hashOfInputs(workspace, read, info.revision);
  return { ...info, tofu, tofuWorkspace: spec.tofuWorkspace, snapshot, allowLists, appliedInputsHash };
}

/** Reports what the runner finds out while it prepares a module. */
export async function* followInit<Info extends ModuleInfo>(
  prepare: (onEvent: (event: RunnerEvent) => void) => Promise<Info>,
): Steps<Info> {
  const fetched: AtProvider = {};
  const onEvent = (event: RunnerEvent): void => {
    if (event.type === 'fetched')
      Object.assign(fetched, { revision: event.revision, remoteSource: event.remoteSource });
  };
  let info: Info;
  try {
    info = yield* announcing('getting the module and running init', () => prepare(onEvent));
  } finally {
    // If init fails, people need to know on which revision.
    yield inStatus(fetched);
  }
  yield inStatus({ tofuVersion: info.tofuVersion });
  for (const message of info.versionWarnings) yield { type: 'notice', message, warning: 'TofuVersionDiffers' };
  if (info.outsideLinks.length > 0) {
    const message = `These links lead outside the module, and are left out: ${listSome(info.outsideLinks)}`;
    yield { type: 'notice', message };
  }
  return info;
}

export function moduleSpecOf(
  workspace: Workspace,
  { snapshot: _, read: __, ...inputs }: GatheredInputs,
  secrets: Secrets,
): Omit<ModuleSpec, 'lockFile' | 'isNew' | 'planOnly'> {
  const { module, entrypoint, tofuVersion, initArgs, planArgs, applyArgs, destroyArgs } = workspace.spec.forProvider;
  return {
    ...inputs,
    moduleHash: fingerprint(module),
    entrypoint,
    args: { init: initArgs, plan: planArgs, apply: applyArgs, destroy: destroyArgs },
    secrets,
    tofuVersion,
    tofuWorkspace: externalName(workspace),
    isRetry: conditionOf(workspace, 'Synced')?.status === 'False',
  };
}

/** Records have this hash, so a change to what goes into it makes every Workspace look edited after an upgrade. */
function hashOfInputs(workspace: Workspace, read: InputSnapshot, revision: string | undefined): string {
  const { module, inlineFormat, entrypoint, vars, varmap, varFiles, varsFrom, env, planArgs, applyArgs } =
    workspace.spec.forProvider;
  const spec = { module, inlineFormat, entrypoint, vars, varmap, varFiles, varsFrom, env, planArgs, applyArgs };
  return sha256(canonicalJson({ spec, read, revision }));
}

/**
 * Stores what a later pod needs in order to run as this one does: the inputs that were read from other objects, and
 * the provider versions that tofu chose. Returns the change that makes the record name them.
 */
export async function storeInputs(record: StoredRecord, { tofu, snapshot }: PreparedModule): Promise<Transition> {
  return keepInputs({ inputs: await storeSnapshot(record, snapshot), lockFile: await tofu.session.newLockFile() });
}

export function waitForMemory(tofu: TofuClient, phase: Phase): Steps<void> {
  return announcing(
    `waiting for memory, since other runs have the ${tofu.session.inPod ? 'runner' : 'provider'} near its limit`,
    () => tofu.waitForRoom(phase),
  );
}
