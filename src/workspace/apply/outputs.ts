import { canonicalJson, type Json, requireShallow, stringifyExact } from '../../common/json.ts';
import { asGoJson } from '../../common/quoting.ts';
import { type ConnectionDetails, publishConnectionSecret } from '../../crossplane/connection-secret.ts';
import type { KubeClient } from '../../kube/client.ts';
import { MAX_OUTPUTS_LENGTH, type Output, type State } from '../../runner/protocol/state.ts';
import { asInStatus, storeOutputs } from '../../state/outputs.ts';
import { inStage, inStatus, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';

type Outputs = Record<string, Output>;

const MAX_STATUS_BYTES = 1024 * 1024;

export function publishOutputs(managed: Managed, client: KubeClient, { outputs }: State): Steps<void> {
  async function* publish(): Steps<void> {
    requireReadWhole(outputs);
    await storeOutputs(managed.record, outputs);
    try {
      await publishSecret(managed, client, connectionDetails(outputs));
    } finally {
      // A Secret that cannot be written is no reason to withhold the status.
      yield inStatus({ outputs: statusOutputs(outputs) });
    }
  }
  return inStage('publish', publish());
}

function requireReadWhole(outputs: Outputs): void {
  const lengths = Object.entries(outputs).map(([name, output]) => ({
    name,
    length: name.length + stringifyExact(output).length,
  }));
  if (lengths.reduce((total, { length }) => total + length, 0) > MAX_OUTPUTS_LENGTH) {
    const { name } = lengths.reduce((a, b) => (b.length > a.length ? b : a));
    throw new Error(
      `the outputs with their types are larger than the limit of ${MAX_OUTPUTS_LENGTH >> 20} MiB; the largest is "${name}". None is published until they fit`,
    );
  }
  for (const [name, { value }] of Object.entries(outputs)) requireShallow(`the output "${name}"`, value);
}

/**
 * Without `details`, it only makes sure that the Secret exists and is ours. After a move it changes hands along with
 * the state.
 */
export function publishSecret(
  { workspace, record }: Managed,
  client: KubeClient,
  details?: ConnectionDetails,
): Promise<void> {
  return publishConnectionSecret(client, workspace, { details, formerOwner: record.value.movedFrom?.uid });
}

/** Strings as they are, and all else as Go would write it, because consumers compare these bytes. */
export function connectionDetails(outputs: Outputs): ConnectionDetails {
  return new Map(
    Object.entries(outputs).map(([name, { value }]) => [
      name,
      Buffer.from(typeof value === 'string' ? value : asGoJson(canonicalJson(value))),
    ]),
  );
}

export function statusOutputs(outputs: Outputs): Record<string, Json> | undefined {
  const entries = Object.entries(outputs)
    .filter(([, { sensitive, value }]) => !sensitive && value !== null)
    .map(([name, { value }]) => ({ name, value: asInStatus(value), bytes: Buffer.byteLength(stringifyExact(value)) }));
  if (entries.reduce((total, { bytes }) => total + bytes, 0) > MAX_STATUS_BYTES) {
    const { name } = entries.reduce((a, b) => (b.bytes > a.bytes ? b : a));
    throw new Error(`the outputs are larger than the limit of 1 MiB for the status; the largest is "${name}"`);
  }
  return entries.length > 0 ? Object.fromEntries(entries.map(({ name, value }) => [name, value])) : undefined;
}
