import { locate } from '../api/model.ts';
import { canonicalJson, type Json, parseExact, stringifyExact } from '../common/json.ts';
import { listSome } from '../common/text.ts';
import { controllerOf } from '../crossplane/ownership.ts';
import { SECRETS, type Secret } from '../kube/resources.ts';
import { readOutputs as recordedOutputs } from '../state/outputs.ts';
import { unlessForbidden } from './cluster.ts';
import type { Format } from './list.ts';
import { prettyJson, printable } from './printable.ts';
import type { Target } from './target.ts';

interface Output {
  sensitive: boolean;
  value: Json;
}

export interface OutputsOptions extends Format {
  showSensitive?: boolean;
}

export async function outputs(target: Target, name: string | undefined, options: OutputsOptions): Promise<void> {
  const { terminal } = target;
  const { all, isComplete } = await readOutputs(target);
  const isHidden = ({ sensitive }: Output): boolean => sensitive && !options.showSensitive;
  const unreadable =
    'sensitive outputs cannot be read: set spec.writeConnectionSecretToRef, and get the right to read that Secret';
  if (name !== undefined) {
    const output = all.get(name);
    const known = `it has ${listSome([...all.keys()], 20) || 'none'}${isComplete ? '' : `, and any ${unreadable}`}`;
    if (!output) throw new Error(`Workspace ${target.key} has no output "${name}"; ${known}`);
    if (isHidden(output)) throw new Error(`output "${name}" is sensitive; add --show-sensitive to print it`);
    const { value } = output;
    if (typeof value !== 'string' || options.output) return terminal.printJson(value);
    if (printable(value) !== value) terminal.note('Control characters are left out; -o json has the exact value.');
    return terminal.print([value]);
  }
  if (options.showSensitive && !isComplete && all.size > 0) terminal.note(`Any ${unreadable}.`);
  if (options.output) {
    const shown = [...all].map(([key, output]) => [key, isHidden(output) ? { sensitive: true } : output]);
    return terminal.printJson(Object.fromEntries(shown));
  }
  if (all.size === 0)
    terminal.note(`Workspace ${target.key} has no outputs${isComplete ? '' : `, or its ${unreadable}`}.`);
  terminal.print(
    [...all].map(([key, output]) => `${key} = ${isHidden(output) ? '<sensitive>' : prettyJson(output.value)}`),
  );
}

/** The record has the types of sensitive outputs. A tenant may read only the connection Secret, which has their text. */
async function readOutputs(target: Target): Promise<{ all: Map<string, Output>; isComplete: boolean }> {
  const [texts, typed] = await Promise.all([
    connectionDetails(target).catch(unlessForbidden),
    recordedSensitiveOutputs(target).catch(unlessForbidden),
  ]);
  const all = new Map<string, Output>();
  for (const [name, value] of typed ?? texts ?? []) all.set(name, { sensitive: true, value });
  for (const [name, value] of Object.entries(target.workspace.status?.atProvider?.outputs ?? {}))
    all.set(name, { sensitive: false, value: unrounded(value as Json, texts?.get(name)) });
  return { all: new Map([...all].sort(([a], [b]) => (a < b ? -1 : 1))), isComplete: Boolean(typed ?? texts) };
}

async function connectionDetails({ workspace, cluster }: Target): Promise<Map<string, string> | undefined> {
  const reference = workspace.spec.writeConnectionSecretToRef;
  const secret = reference && (await cluster.client.get<Secret>(SECRETS, locate(workspace, reference)));
  if (!secret || controllerOf(secret)?.uid !== workspace.metadata.uid) return undefined;
  return new Map(Object.entries(secret.data ?? {}).map(([key, text]) => [key, Buffer.from(text, 'base64').toString()]));
}

async function recordedSensitiveOutputs({ workspace, cluster }: Target): Promise<Map<string, Json> | undefined> {
  const record = await cluster.store.load(workspace.metadata);
  return record.value.uid === workspace.metadata.uid
    ? new Map(Object.entries((await recordedOutputs(record)).hidden))
    : undefined;
}

/** The API server rounds a number in the status that is no 64-bit integer. The connection Secret has all its digits. */
function unrounded(value: Json, text: string | undefined): Json {
  if (text === undefined || typeof value === 'string') return value;
  try {
    const isSame = canonicalJson(JSON.parse(text)) === canonicalJson(JSON.parse(stringifyExact(value)));
    return isSame ? (parseExact(`[${text}]`) as [Json])[0] : value;
  } catch {
    // The Secret is ahead of the status, and the output has become a string.
    return value;
  }
}
