import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { KubeObject, Manifest } from '../../../src/dev/cluster/api-client.ts';
import type { ControlPlane } from '../../../src/dev/cluster/control-plane.ts';
import { projectRoot } from '../../../src/dev/tools/index.ts';

/** All that one release of the provider left in a cluster. `capture.ts` writes it, and it never changes afterwards. */
export interface ReleaseFixture {
  /** Configs, usages, Workspaces and Secrets, as the API server gave them. */
  objects: KubeObject[];
  /** A Workspace that was deleted without a destroy, whose record is among the Secrets. */
  orphan: Manifest;
  /** The content of the files in the directory `$OUTSIDE`, by name. The modules use them in place of a cloud. */
  outside: Record<string, string>;
}

/** Of the namespaced Workspaces, and of the Secrets that Workspaces of both scopes read and write. */
export const namespace = 'team';

const directory = join(projectRoot, 'test/fixtures/releases');

export function fixturePath(version: string): string {
  return join(directory, `${version}.json`);
}

export function capturedVersions(): string[] {
  return readdirSync(directory).map((file) => basename(file, '.json'));
}

export function readFixture(version: string): ReleaseFixture {
  return JSON.parse(readFileSync(fixturePath(version), 'utf8'));
}

/** The modules take every path from the provider's environment, so that no path is stored. */
export function providerEnvironment(cluster: ControlPlane, outside: string): NodeJS.ProcessEnv {
  return { OUTSIDE: outside, KUBE_CONFIG_PATH: cluster.providerKubeconfig };
}
