import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Manifest } from '../../src/dev/cluster/api-client.ts';
import { projectRoot } from '../../src/dev/tools/index.ts';

export function examplePath(file: string): string {
  return join(projectRoot, 'examples', file);
}

/** Every YAML file in `examples/`, relative to it. */
export function exampleFiles(): string[] {
  const files = readdirSync(examplePath('.'), { recursive: true, encoding: 'utf8' });
  return files.filter((file) => file.endsWith('.yaml')).sort();
}

export function parseManifests<T = Manifest>(text: string): T[] {
  return parseAllDocuments(text).map((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS();
  });
}

export function readExample<T = Manifest>(file: string): T[] {
  return parseManifests(readFileSync(examplePath(file), 'utf8'));
}

export function firstOf<T = Manifest>(file: string): T {
  const [first] = readExample<T>(file);
  if (!first) throw new Error(`${file} is empty`);
  return first;
}
