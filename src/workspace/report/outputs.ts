import { type ConnectionDetails, publishConnectionSecret } from '../../crossplane/connection-secret.ts';
import { during } from '../../crossplane/failure.ts';
import { canonicalJson, type Json, requireShallow, stringifyExact } from '../../json.ts';
import { asGoJson } from '../../quoting.ts';
import { asInStatus, storeOutputs } from '../../state/outputs.ts';
import { MAX_OUTPUTS_LENGTH, type Output, type State } from '../../tofu/state.ts';
import type { Pass } from '../pass.ts';

type Outputs = Record<string, Output>;

const MAX_STATUS_BYTES = 1024 * 1024;

export function publishOutputs(pass: Pass, { outputs }: State): Promise<void> {
  return during('publish', async () => {
    requireReadWhole(outputs);
    await storeOutputs(pass.record, outputs);
    try {
      await publishSecret(pass, connectionDetails(outputs));
    } finally {
      // A Secret that cannot be written is no reason to withhold the status.
      pass.findings.atProvider.outputs = statusOutputs(outputs);
    }
  });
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
export function publishSecret({ services, workspace, record }: Pass, details?: ConnectionDetails): Promise<void> {
  return publishConnectionSecret(services.client, workspace, { details, formerOwner: record.value.movedFrom?.uid });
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
