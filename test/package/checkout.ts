import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { projectRoot } from '../../src/dev/tools/index.ts';

export const manifest: { name: string; version: string; bin: Record<string, string> } = JSON.parse(
  readFileSync(join(projectRoot, 'package.json'), 'utf8'),
);

/** Copies what a clone would have if everything were committed, and returns `directory`. */
export async function copyCheckout(directory: string): Promise<string> {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const { stdout } = await execa('git', args, { cwd: projectRoot });
  for (const path of stdout.split('\0')) {
    if (path && existsSync(join(projectRoot, path))) cpSync(join(projectRoot, path), join(directory, path));
  }
  return directory;
}
