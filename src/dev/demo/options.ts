import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { projectRoot } from '../tools/index.ts';

export const usage = `Usage: npm start -- [--once] [-f FILE]...

Runs the provider on a private Kubernetes API server and applies examples/quickstart.yaml.

  -f, --filename FILE  Apply this file or directory instead. Its modules get your environment,
                       and their providers come from the registry or your TF_CLI_CONFIG_FILE.
      --once           Then delete the Workspaces, which destroys their resources, and exit.
  -h, --help           Show this text.`;

export interface Options {
  help: boolean;
  once: boolean;
  files: string[];
  isExample: boolean;
}

const example = join(projectRoot, 'examples/quickstart.yaml');

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      filename: { type: 'string', short: 'f', multiple: true, default: [example] },
      once: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  // npm runs scripts in the project's root, and keeps the user's own directory in INIT_CWD.
  const files = values.filename.map((file) => resolve(process.env.INIT_CWD ?? '.', file));
  const missing = files.find((file) => !existsSync(file));
  if (missing) throw new Error(`cannot read ${missing}: no such file or directory`);
  return { help: values.help, once: values.once, files, isExample: files.every((file) => file === example) };
}
