import { writeFileSync } from 'node:fs';
import { referencePages } from './reference/pages.ts';

for (const [name, content] of Object.entries(referencePages())) {
  writeFileSync(new URL(`../docs/reference/${name}`, import.meta.url), content);
}
