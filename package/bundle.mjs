// Bundles each executable into one file, which needs no node_modules and starts with 40 MiB less memory.
// The source imports zod as `* as z`, since `{ z }` would bring all its languages along.
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));
const { version } = JSON.parse(readFileSync(`${root}package.json`, 'utf8'));

const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20',
  minifyWhitespace: true,
  minifySyntax: true,
};

const evaluator = await build({ ...common, entryPoints: ['src/policy/engine/evaluator-main.ts'], write: false });

const { metafile } = await build({
  ...common,
  entryPoints: {
    'crossplane-opentofu-provider': 'src/main.ts',
    'crossplane-opentofu-runner': 'src/runner-main.ts',
    'kubectl-tofu': 'src/cli/main.ts',
  },
  outdir: process.argv[2] ?? 'dist',
  metafile: true,
  format: 'esm',
  // node-fetch takes only URL from this polyfill, which loads punycode and so a warning into the JSON log on Node 22+.
  alias: { 'whatwg-url': 'node:url' },
  define: {
    PROVIDER_VERSION: JSON.stringify(version),
    EVALUATOR_PROGRAM: JSON.stringify(evaluator.outputFiles[0].text),
  },
  banner: {
    js: "#!/usr/bin/env node\nimport { createRequire as bundleRequire } from 'node:module';const require = bundleRequire(import.meta.url);",
  },
});
for (const output of Object.keys(metafile.outputs)) {
  const path = resolve(root, output);
  // One wide character doubles the memory that V8 keeps the source in, and esbuild leaves those in regular expressions.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(path, readFileSync(path, 'utf8').replace(/[\u0080-\uffff]/g, escaped));
  chmodSync(path, 0o755);
}
