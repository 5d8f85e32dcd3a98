import type { Logger } from 'pino';
import type { Workspace } from '../../api/model.ts';
import { messageOf, wrapError } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { trackUsage } from '../../crossplane/usage.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { ModuleSource } from '../../runner/protocol/module.ts';
import type { Managed } from '../model/managed.ts';
import type { ResolvedConfig } from './config.ts';
import { readArtifact } from './flux.ts';
import { type Inputs, resolveInputs } from './inputs.ts';
import { type InputSources, References } from './references.ts';
import { lastAppliedInputs, maskFormerInputs } from './snapshot.ts';

export interface GatheredInputs extends Inputs {
  source: ModuleSource | undefined;
}

/** Reads all that the Workspace refers to, and tells the redactor which of it is secret. */
export async function gatherInputs(
  { workspace, record }: Managed,
  config: ResolvedConfig,
  sources: InputSources,
  redactor: Redactor,
  log: Logger,
): Promise<GatheredInputs> {
  const isDeleting = workspace.metadata.deletionTimestamp !== undefined;
  // Only a destroy may go on with what is gone. For anything else that would hide a mistake.
  const references = new References(sources, redactor, isDeleting ? () => lastAppliedInputs(record) : undefined);
  try {
    await wrapError('cannot track provider config usage', () => trackUsage(sources.client, workspace));
  } catch (error) {
    // A namespace that is being deleted takes no new usage, and that must not stop the destroy.
    if (!isDeleting) throw error;
    log.debug({ problem: messageOf(error) }, 'going on without a usage');
  }
  const inputs = await resolveInputs(workspace, config, references);
  await maskFormerInputs(record, inputs.snapshot, redactor);
  await redactor.catchUp();
  return { ...inputs, source: await moduleSourceOf(workspace, sources.client) };
}

/** A preview is no user of its config, so it does not keep that from being deleted. */
export async function gatherPreviewInputs(
  workspace: Workspace,
  config: ResolvedConfig,
  sources: InputSources,
  redactor: Redactor,
): Promise<GatheredInputs> {
  const inputs = await resolveInputs(workspace, config, new References(sources, redactor, undefined));
  return { ...inputs, source: await moduleSourceOf(workspace, sources.client) };
}

async function moduleSourceOf({ metadata, spec }: Workspace, client: KubeClient): Promise<ModuleSource | undefined> {
  const { source: kind, module: address, remotePullPolicy } = spec.forProvider;
  const reuse = remotePullPolicy === 'IfNotPresent' ? 'always' : metadata.deletionTimestamp ? 'ifUnreachable' : 'never';
  if (kind === 'Remote') return { kind, address, reuse };
  if (kind !== 'Flux') return undefined;
  const asProblem = (error: unknown): { problem: string } => ({ problem: messageOf(error) });
  return { kind, address, reuse, artifact: await readArtifact(client, address, metadata.namespace).catch(asProblem) };
}
