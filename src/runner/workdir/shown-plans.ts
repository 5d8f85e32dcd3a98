import { constants, copyFile, mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ifPresent, namesIn, removeAll } from '../system/files.ts';

const MAX_AGE_MS = 3_600_000;
const MAX_KEPT = 30;

/**
 * The files of plans that people have been shown, for a module whose next plan would have other values. `inputs` is a
 * hash of all that went into a plan, so that one is never found for other inputs than its own.
 */
export class ShownPlans {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  async keep(inputs: string, planId: string, file: string): Promise<void> {
    if (await this.find(inputs, planId)) return;
    const kept: { path: string; madeAt: number }[] = [];
    for (const name of await namesIn(this.#directory)) {
      const path = join(this.#directory, name);
      const madeAt = await madeAtIfFresh(path);
      if (madeAt && name.startsWith(inputs)) kept.push({ path, madeAt });
      else await removeAll(path);
    }
    for (const { path } of kept.sort((a, b) => b.madeAt - a.madeAt).slice(MAX_KEPT - 1)) await removeAll(path);
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    await copyFile(file, this.#pathOf(inputs, planId), constants.COPYFILE_FICLONE);
  }

  /** `planId` may be any text that someone has put in an annotation. */
  async find(inputs: string, planId: string): Promise<string | undefined> {
    const path = this.#pathOf(inputs, planId);
    return /^[\da-f]{16}$/.test(planId) && (await madeAtIfFresh(path)) ? path : undefined;
  }

  clear(): Promise<void> {
    return removeAll(this.#directory);
  }

  #pathOf(inputs: string, planId: string): string {
    return join(this.#directory, `${inputs}-${planId}.tfplan`);
  }
}

async function madeAtIfFresh(path: string): Promise<number | undefined> {
  const madeAt = (await ifPresent(stat(path)))?.mtimeMs ?? 0;
  return Date.now() - madeAt < MAX_AGE_MS ? madeAt : undefined;
}
