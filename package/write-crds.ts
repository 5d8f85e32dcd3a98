import { writeFileSync } from 'node:fs';
import { crdFiles } from './crds.ts';
import { tofuWorkspaceFiles } from './tofu-workspace.ts';

for (const [name, content] of Object.entries(crdFiles())) {
  writeFileSync(new URL(`../crds/${name}`, import.meta.url), content);
}
for (const [name, content] of Object.entries(tofuWorkspaceFiles())) {
  writeFileSync(new URL(`../examples/configuration/${name}`, import.meta.url), content);
}
