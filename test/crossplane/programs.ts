import { existsSync } from 'node:fs';
import { resolve } from 'node:path';

const inputs = {
  crossplane: ['CROSSPLANE_BIN', 'the executable with the commands "core" and "rbac"'],
  crossplaneManifests: ['CROSSPLANE_CLUSTER_DIR', 'its directory with crds/ and webhookconfigurations/'],
  cli: ['CROSSPLANE_CLI', 'the Crossplane CLI'],
  goTemplating: ['FUNCTION_GO_TEMPLATING', 'the executable of function-go-templating'],
  autoReady: ['FUNCTION_AUTO_READY', 'the executable of function-auto-ready'],
  original: ['ORIGINAL_BIN', 'the executable of upbound/provider-opentofu'],
  originalPackage: ['ORIGINAL_PACKAGE_DIR', 'its directory with crossplane.yaml and crds/'],
  publicModules: ['PUBLIC_MODULES', 'a directory with checkouts of terraform-aws-vpc, -s3-bucket and -secrets-manager'],
} as const;

type Program = keyof typeof inputs;

/** The paths of what this project does not ship. Throws one error that names all of them that are missing. */
export function findPrograms<Name extends Program>(...names: Name[]): Record<Name, string> {
  const problems = names.flatMap((name) => {
    const [variable, meaning] = inputs[name];
    const path = process.env[variable];
    if (!path) return `${variable} is not set: ${meaning}`;
    return existsSync(path) ? [] : `${variable} names ${path}, which does not exist`;
  });
  if (problems.length > 0) throw new Error(['cannot run the Crossplane check:', ...problems].join('\n  '));
  return Object.fromEntries(names.map((name) => [name, resolve(process.env[inputs[name][0]])])) as Record<Name, string>;
}
