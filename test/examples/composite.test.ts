import { beforeAll, expect, test } from 'vitest';
import { collectionPath, useCluster } from '../support/index.ts';
import { installCompositeCrd } from './composite-crd.ts';
import { exampleFiles, firstOf } from './manifests.ts';

const cluster = useCluster({ provider: false, ownApiServer: true });
const database = firstOf('composite/database.yaml');
const path = `${collectionPath(database.apiVersion, database.kind, 'default')}?dryRun=All&fieldValidation=Strict`;
const validate = async (fields) => JSON.parse(await cluster.api.text('POST', path, { ...database, ...fields }));

beforeAll(() => installCompositeCrd(cluster));

test.each(exampleFiles().filter((file) => file.endsWith('.expected.yaml')))(
  'the XRD keeps the whole status of %s',
  async (file) => {
    // The conditions are Crossplane's.
    const { conditions: _, ...status } = firstOf(file).status;
    expect((await validate({ status })).status).toEqual(status);
  },
);

test('the XRD takes a maxApplyAttempts of at least 1', async () => {
  const withAttempts = (maxApplyAttempts) => validate({ spec: { ...database.spec, maxApplyAttempts } });
  expect(await withAttempts(1)).toHaveProperty('spec.maxApplyAttempts', 1);
  await expect(withAttempts(0)).rejects.toThrow('greater than or equal to 1');
});
