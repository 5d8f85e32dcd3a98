import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clusterScope, namespacedScope } from '../support/scopes.ts';
import { Tenant } from '../support/tenant.ts';
import { compare, type Mismatch, Normalizer } from './compare.ts';
import type { Series } from './model.ts';
import { writeModule } from './module-files.ts';
import { PlainSide } from './plain-side.ts';
import { ProviderSide } from './provider-side.ts';
import { render } from './render.ts';
import type { Rig } from './rig.ts';

export interface SeriesResult {
  /** One for each step that was run. */
  steps: { plainErrors: string[]; mismatches: Mismatch[] }[];
  documented: PlainSide['documented'];
}

/** Runs each step on both sides and compares them. With `keepIn`, the files of both sides and of each step stay there. */
export async function runSeries(rig: Rig, { setup, steps }: Series, keepIn?: string): Promise<SeriesResult> {
  const directory = keepIn ?? rig.sandbox.makeDirectory('series');
  const tenant = new Tenant(rig, setup.scope === 'cluster' ? clusterScope : namespacedScope);
  await rig.createNamespace(tenant.namespace);
  const plain = new PlainSide(rig, tenant, setup, directory);
  const provider = new ProviderSide(rig, tenant, setup, directory);
  const sides = [plain, provider].map((side) => ({ side, normalizer: new Normalizer(side.world.directory) }));
  const result: SeriesResult = { steps: [], documented: plain.documented };

  for (const [index, step] of steps.entries()) {
    const inputs = render(step.model);
    const [expected, actual] = await Promise.allSettled(
      sides.map(async ({ side, normalizer }) => normalizer.normalize(await side.run(step, inputs))),
    );
    if (expected.status === 'rejected') throw expected.reason;
    const mismatches =
      actual.status === 'fulfilled'
        ? compare(expected.value, actual.value)
        : [{ path: 'outcome', plain: expected.value.outcome, provider: String(actual.reason) }];
    result.steps.push({ plainErrors: expected.value.errors, mismatches });
    if (keepIn) {
      const { files, ...variables } = inputs;
      const seen = { edits: step.edits, variables, plain: expected, provider: actual };
      writeModule(join(keepIn, `step-${index + 1}`), { ...files, 'step.json': JSON.stringify(seen, null, 2) });
    }
    // Once the states or the worlds differ, every later step would only repeat that.
    if (mismatches.some(({ path }) => !/^(published|failedChecks)/.test(path))) break;
  }

  if (keepIn) writeFileSync(join(keepIn, 'provider.log'), provider.logLines().join('\n'));
  await provider.close();
  if (!keepIn) rmSync(directory, { recursive: true });
  return result;
}
