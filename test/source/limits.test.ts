import { mkdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../src/runner/source/limits.ts';
import { checkSize } from '../../src/runner/source/tree-files.ts';
import { tar } from '../servers/archives.ts';
import { file } from '../servers/web.ts';
import { useRig } from './rig.ts';

// The limits of docs/reference/sources.md, from just below and just above. Those of time are tried with their sources.

const rig = useRig();
const MODULE = { 'main.tf': '' };

describe.each([0, 1])('%i past the limit', (past) => {
  const endsAsItShould = (work: Promise<unknown>, refusal: string) =>
    expect(work.then(() => 'accepted').catch(({ message }) => message)).resolves.toContain(past ? refusal : 'accepted');

  /** The first of that many addresses, each of which leads to the next and the last to a module. */
  function chain(name: string, steps: number, lead: (response, next: string) => void, suffix = ''): string {
    let url = rig.web.route(`/${name}-${past}.tar`, file(tar(MODULE)));
    for (let step = 0; step < steps; step++) {
      const next = url;
      url = rig.web.route(`/${name}-${past}-${step}${suffix}`, (_, response) => lead(response, next));
    }
    return url;
  }

  test('of 2 GiB on disk', async () => {
    const directory = rig.sandbox.makeDirectory('sparse');
    writeFileSync(join(directory, 'large'), '');
    truncateSync(join(directory, 'large'), 2 ** 31 + past);
    await endsAsItShould(checkSize(directory, LIMITS), 'larger than the limit of 2048 MiB');
  });

  test('of files, lowered to 20', async () => {
    const directory = rig.sandbox.makeDirectory('many');
    for (let n = 0; n < 20 + past; n++) mkdirSync(join(directory, String(n)));
    await endsAsItShould(checkSize(directory, { ...LIMITS, files: 20 }), 'more than the limit of 20 files');
  });

  test('of 10 redirects', async () => {
    const url = chain(
      'redirect',
      10 + past,
      (response, location) => response.writeHead(302, { location }).end(),
      '.tar',
    );
    await endsAsItShould(rig.cache().get(url), 'redirected more than 10 times');
  });

  test('of 10 X-Terraform-Get steps', async () => {
    const url = chain('forward', 10 + past, (response, next) =>
      response.writeHead(204, { 'x-terraform-get': next }).end(),
    );
    await endsAsItShould(rig.cache().get(url), 'forwarded more than 10 times');
  });

  test('of 4 MiB for a page that names the module', async () => {
    const page = (next: string) => `<meta name="terraform-get" content="${next}">`.padEnd(4 * 2 ** 20 + past);
    const url = chain('page', 1, (response, next) => response.end(page(next)));
    await endsAsItShould(rig.cache().get(url), 'larger than the limit of 4 MiB');
  });
});
