import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { referencePages } from '../../package/reference/pages.ts';
import { advise, HEADLINES } from '../../src/cli/advice.ts';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { anchorsOf, linksOf, pages, readPage } from '../support/manual.ts';

function leadsSomewhere(link: string, from: string): boolean {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(from), path) : from;
  return existsSync(join(projectRoot, target)) && (!anchor || anchorsOf(target).includes(anchor));
}

test('every link within the project leads to a file or a heading', () => {
  const broken = pages.flatMap((page) =>
    linksOf(page)
      .filter((link) => !URL.canParse(link) && !leadsSomewhere(link, page))
      .map((link) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test('every page has a link to it', () => {
  const linked = pages.flatMap((page) => linksOf(page).map((link) => join(dirname(page), link.split('#')[0])));
  expect(pages.filter((page) => !linked.includes(page) && page !== 'README.md')).toEqual([]);
});

test('the generated pages are what `npm run reference` writes', () => {
  for (const [name, content] of Object.entries(referencePages())) {
    expect(readPage(`docs/reference/${name}`), name).toBe(content);
  }
});

const entryFor = (reason?: string, { annotations = {}, atProvider = {} } = {}) => {
  const conditions = reason ? [{ type: 'UpToDate', status: 'False', reason }] : [];
  const workspace = {
    metadata: { name: 'a', annotations },
    spec: { forProvider: {}, managementPolicies: ['*'] },
    status: { conditions, atProvider },
  };
  return advise({ workspace, command: (verb) => verb }).manual;
};

test('the advice names an entry of the troubleshooting page, unless all is well', () => {
  const reasons = Object.keys(HEADLINES).filter((reason) => reason !== 'NoChanges');
  const entries = [
    ...reasons.map((reason) => entryFor(reason)),
    entryFor(),
    entryFor('NoChanges', { annotations: { 'crossplane.io/paused': 'true' } }),
    entryFor('NoChanges', { atProvider: { unrecorded: [{ address: 'a.b' }] } }),
    entryFor('NoChanges', { atProvider: { failedChecks: [{ address: 'check.a' }] } }),
  ];
  expect(entries.filter((entry) => !entry || !leadsSomewhere(entry, 'README.md'))).toEqual([]);
  expect(new Set(entries).size).toBe(entries.length);
  expect(entryFor('NoChanges')).toBeUndefined();
});
