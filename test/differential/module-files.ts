import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** Replaces the module in a directory, and leaves alone what tofu and git keep there. */
export function writeModule(directory: string, files: Record<string, string>): void {
  rmSync(join(directory, 'modules'), { recursive: true, force: true });
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}
