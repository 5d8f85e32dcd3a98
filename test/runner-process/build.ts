import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { projectRoot } from '../../src/dev/tools/index.ts';

/** Replaces a built provider by one whose runner is a process of its own. */
export async function separateRunner(executable: string): Promise<void> {
  const client = join(projectRoot, 'test/runner-process/client.ts');
  const { metafile } = await build({
    absWorkingDir: projectRoot,
    entryPoints: { 'crossplane-opentofu-provider': 'src/main.ts', runner: 'test/runner-process/server.ts' },
    outdir: dirname(executable),
    bundle: true,
    metafile: true,
    platform: 'node',
    format: 'esm',
    alias: { 'whatwg-url': 'node:url' },
    define: { PROVIDER_VERSION: '"1.0.0"' },
    banner: {
      js: "import { createRequire as requireAt } from 'node:module';const require = requireAt(import.meta.url);",
    },
    plugins: [
      {
        name: 'runner',
        setup: ({ onResolve }) => onResolve({ filter: /^\.\/runner\/local-runner\.ts$/ }, () => ({ path: client })),
      },
    ],
  });
  const { inputs } = Object.values(metafile.outputs).find(({ entryPoint }) => entryPoint === 'src/main.ts');
  if ('src/runner/tofu/tofu.ts' in inputs) throw new Error('the provider can still run tofu by itself');
}
