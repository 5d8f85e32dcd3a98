import { join } from 'node:path';
import type { Import } from '../protocol/plan.ts';
import { removeAll, replaceFile } from '../system/files.ts';
import { asLiteral } from './backend.ts';

const IMPORT_FILE = 'zzz-crossplane-import.tf.json';

/**
 * Gives the module an `import` block while `command` runs, which gets the option that leaves the other resources out.
 * Unlike `tofu import`, that makes a plan, which policies and people can look at.
 */
export async function withImport<T>(
  directory: string,
  importing: Import | undefined,
  command: (targets: string[]) => Promise<T>,
): Promise<T> {
  if (!importing) return command([]);
  const { address, id } = importing;
  try {
    await replaceFile(join(directory, IMPORT_FILE), JSON.stringify({ import: [{ to: address, id: asLiteral(id) }] }));
    return await command([`-target=${address}`]);
  } finally {
    await removeImportBlock(directory);
  }
}

/** Also for what a killed process has left. */
export function removeImportBlock(directory: string): Promise<void> {
  return removeAll(join(directory, IMPORT_FILE));
}
