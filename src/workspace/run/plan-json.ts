import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { isJsonObject, type Json, parseExact, stringifyExact } from '../../common/json.ts';

/** What a Secret has room for beside the text of the plan. */
const MAX_PACKED_BYTES = 400_000;
const VALUES_PER_TURN = 2000;

/** tofu's JSON plan as the history keeps it: with the secrets masked that tofu does not know of. Undefined if too large. */
export async function packPlanJson(text: string, maskText: (text: string) => string): Promise<Buffer | undefined> {
  let seen = 0;
  const mask = async (value: Json): Promise<Json> => {
    if (++seen % VALUES_PER_TURN === 0) await nextTurn();
    if (value === null || typeof value === 'boolean') return value;
    if (!Array.isArray(value) && !isJsonObject(value)) {
      const masked = maskText(String(value));
      return masked === String(value) ? value : masked;
    }
    const members: [string, Json][] = [];
    for (const [key, member] of Object.entries(value)) members.push([key, await mask(member)]);
    return Array.isArray(value)
      ? members.map(([, item]) => item)
      : Object.fromEntries(members.map(([key, member]) => [maskText(key), member]));
  };
  const packed = await promisify(gzip)(stringifyExact(await mask(parseExact(text) as Json)));
  return packed.length > MAX_PACKED_BYTES ? undefined : packed;
}
