import { openPromise } from 'yauzl';
import { parseState, type State } from '../protocol/state.ts';
import { digestChanges } from './plan-digests.ts';

// A saved plan is a zip in a format that is tofu's own affair. Reading it spares a process, which for a large
// provider takes seconds, but is only ever a shortcut: undefined means "ask tofu".

/** The stored state that the plan started from. */
export async function stateInPlan(planFile: string): Promise<State | undefined> {
  // "tfstate" already has the planned outputs, and "tfstate-prev" has no lineage.
  const header = await readEntry(planFile, 'tfstate', headerOf);
  const stored = header && (await readEntry(planFile, 'tfstate-prev', parseState));
  return stored && { ...stored, ...header };
}

export function changesInPlan(planFile: string): Promise<string[] | undefined> {
  return readEntry(planFile, 'tfplan', digestChanges);
}

async function headerOf(state: AsyncIterable<Buffer>): Promise<Pick<State, 'serial' | 'lineage'> | undefined> {
  const { value: start } = await state[Symbol.asyncIterator]().next();
  const [, serial, lineage] =
    String(start)
      .slice(0, 300)
      .match(/"serial": ?(\d+),\s*"lineage": ?"([^"\\]*)"/) ?? [];
  return lineage === undefined ? undefined : { serial: Number(serial), lineage };
}

async function readEntry<T>(
  path: string,
  name: string,
  read: (content: AsyncIterable<Buffer>) => Promise<T | undefined>,
): Promise<T | undefined> {
  const zip = await openPromise(path, { autoClose: false }).catch(() => undefined);
  if (!zip) return undefined;
  try {
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName !== name) continue;
      const content = await zip.openReadStreamPromise(entry);
      return await read(content).finally(() => content.destroy());
    }
    return undefined;
  } catch {
    return undefined;
  } finally {
    zip.close();
  }
}
