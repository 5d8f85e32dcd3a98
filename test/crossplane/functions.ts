import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { isListening } from '../servers/listening.ts';
import { findPrograms } from './programs.ts';

/** By the names in `examples/install/functions.yaml`. */
export const functions = [
  { name: 'crossplane-contrib-function-go-templating', program: 'goTemplating', port: 9451 },
  { name: 'crossplane-contrib-function-auto-ready', program: 'autoReady', port: 9452 },
] as const;

export async function startFunctions(sandbox: Sandbox, security: string): Promise<void> {
  const programs = findPrograms('goTemplating', 'autoReady');
  for (const { program, port } of functions) {
    await sandbox
      .start(programs[program], [`--address=127.0.0.1:${port}`, security])
      .waitUntilUp(() => isListening(port));
  }
}
