import type { Command } from 'commander';
import { Registry } from 'prom-client';
import * as z from 'zod';
import { buildProgram } from '../../src/cli/program.ts';
import { Terminal } from '../../src/cli/terminal.ts';
import { countRequests } from '../../src/kube/metrics.ts';
import { addRunnerGauges } from '../../src/pods/metrics.ts';
import { FLAGS, type Flag, usageOf, VARIABLE_PREFIX } from '../../src/process/flags.ts';
import { QueueMetrics } from '../../src/scheduler/metrics.ts';
import { WorkspaceMetrics } from '../../src/workspace/report/metrics.ts';
import { addGauges } from '../../src/workspace/watch/gauges.ts';
import { apiPage } from './api.ts';
import { code, page, plain, table } from './markdown.ts';

/** The generated pages of `docs/reference`, by file name. */
export function referencePages(): Record<string, string> {
  return { 'api.md': apiPage(), 'flags.md': flagsPage(), 'commands.md': commandsPage(), 'metrics.md': metricsPage() };
}

function flagsPage(): string {
  const rows = Object.entries<Flag<unknown>>(FLAGS).map(([name, flag]) => [
    code(usageOf(name, flag)),
    code(flag.default),
    plain(flag.description) + (flag.variable ? ` (also ${code(flag.variable)})` : ''),
  ]);
  return page(
    'Flags of the provider',
    `Each flag can also be given as a variable, such as \`${VARIABLE_PREFIX}POLL_JITTER\` for \`--poll-jitter\`.\nThe flag wins. Turn a switch off with \`--no-NAME\` or \`--NAME=false\`. Durations are as in Go, and also take \`d\` and \`w\`.`,
    table(['Flag', 'Default', 'Meaning'], rows),
  );
}

function commandsPage(): string {
  const { stdin, stdout, stderr } = process;
  const program = buildProgram(new Terminal({ stdin, stdout, stderr, env: {} }), {}, '');
  const section = (command: Command, path: string[]): string[] => [
    ...(path.length > 0 ? [`## ${path.join(' ')}`] : []),
    ['```text', helpOf(command), '```'].join('\n'),
    ...command
      .createHelp()
      .visibleCommands(command)
      .filter((each) => each.name() !== 'help')
      .flatMap((each) => section(each, [...path, each.name()])),
  ];
  return page(
    'Commands of kubectl tofu',
    'This is what `--help` prints. The options in the first block go with every command.\n[Conventions](kubectl-tofu.md) has the exit codes and the rights that each command needs.',
    ...section(program, []),
  );
}

function helpOf(command: Command): string {
  let text = '';
  command.configureHelp({ ...command.configureHelp(), showGlobalOptions: false, helpWidth: 120 });
  command.configureOutput({
    writeOut: (part) => {
      text += part;
    },
  });
  command.outputHelp();
  return text.trim();
}

const metric = z.object({ name: z.string(), help: z.string(), type: z.string(), labelNames: z.array(z.string()) });

function metricsPage(): string {
  const registry = new Registry();
  addGauges(registry, () => []);
  new WorkspaceMetrics(registry);
  addRunnerGauges(registry, { count: () => 0, waiting: 0 });
  new QueueMetrics(registry);
  countRequests(registry);
  const rows = registry
    .getMetricsAsArray()
    .map((each) => metric.parse(each))
    .map(({ name, type, labelNames, help }) => [code(name), type, labelNames.map(code).join(', '), plain(help)]);
  return page(
    'Metrics',
    'The provider serves these at `:8080/metrics`, along with `process_*` and `nodejs_*`. Each replica counts its own\nWorkspaces, so sum over the replicas. [Monitor](../guides/monitor.md) has alerts.',
    table(['Name', 'Type', 'Labels', 'Meaning'], rows.sort()),
  );
}
