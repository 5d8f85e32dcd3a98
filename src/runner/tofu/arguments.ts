/** An option with its value, as the one or two arguments that the user wrote. */
interface Option {
  name: string;
  value: string | undefined;
  args: string[];
}

const VARIABLES = ['var', 'var-file'];
const SELECTORS = ['target', 'target-file', 'exclude', 'exclude-file', 'replace'];
/** These decide what a plan contains. Next to a saved plan, tofu ignores or refuses them. */
const PLANNING = [...VARIABLES, ...SELECTORS, 'refresh', 'refresh-only', 'destroy'];
/** These matter while planning and again while applying. */
const SHARED = ['parallelism', 'state', 'deprecation'];
/** We set these ourselves, and -show-sensitive would put secrets in the log. */
const RESERVED = [
  'json',
  'json-into',
  'out',
  'input',
  'no-color',
  'auto-approve',
  'detailed-exitcode',
  'show-sensitive',
];
/** With these, init would copy every workspace of the old backend over the new one's, other Workspaces' included. */
const MIGRATION = ['migrate-state', 'force-copy'];
const TAKES_VALUE = [
  ...VARIABLES,
  ...SELECTORS,
  ...SHARED,
  'out',
  'json-into',
  'plugin-dir',
  'backend-config',
  'lock-timeout',
  'backup',
  'state-out',
];

function parse(args: readonly string[]): Option[] {
  const options: Option[] = [];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] ?? '';
    const [, name = '', inline] = arg.match(/^--?([^=]+)(?:=(.*))?$/s) ?? [];
    const next = inline === undefined && TAKES_VALUE.includes(name) ? args[++index] : undefined;
    options.push({ name, value: inline ?? next, args: next === undefined ? [arg] : [arg, next] });
  }
  return options;
}

function only(args: readonly string[], names: string[]): string[] {
  return parse(args).flatMap((option) => (names.includes(option.name) ? option.args : []));
}

function except(args: readonly string[], names: string[]): string[] {
  return parse(args).flatMap((option) => (names.includes(option.name) ? [] : option.args));
}

export const withoutReserved = (args: readonly string[]): string[] => except(args, RESERVED);

export const variableOptions = (args: readonly string[]): string[] => only(args, VARIABLES);

export const lockOptions = (args: readonly string[]): string[] => only(args, ['lock', 'lock-timeout']);

export const optionsForInit = (args: readonly string[]): string[] => except(args, [...RESERVED, ...MIGRATION]);

export const withoutBackendConfig = (args: readonly string[]): string[] => except(args, ['backend', 'backend-config']);
export const asksToMigrate = (args: readonly string[]): boolean => MIGRATION.some((name) => isOn(args, name));

/** Whether a plan with these arguments may leave resources out. */
export const isTargeted = (args: readonly string[]): boolean => only(args, SELECTORS).length > 0;

/** The part of `applyArgs` or `destroyArgs` that goes to the plan. */
export const optionsForPlan = (args: readonly string[]): string[] => only(args, [...PLANNING, ...SHARED]);

/** The part of `applyArgs` or `destroyArgs` that goes to applying the saved plan. */
export const optionsForApply = (args: readonly string[]): string[] => except(args, [...PLANNING, ...RESERVED]);

/** Whether both lists lead to the same plan, however their options are spelled. */
export function planAlike(some: readonly string[], others: readonly string[]): boolean {
  const shape = (args: readonly string[]): string =>
    JSON.stringify(parse(only(args, [...PLANNING, 'state'])).map(({ name, value }) => [name, value ?? 'true']));
  return shape(some) === shape(others);
}

/** The values of an option, in order. */
export function valuesOf(args: readonly string[], name: string): string[] {
  return parse(args).flatMap((option) => (option.name === name ? [option.value ?? 'true'] : []));
}

/** Whether a boolean option is on, as Go's flag package reads it. */
export function isOn(args: readonly string[], name: string): boolean {
  return /^(1|t|true)$/i.test(valuesOf(args, name).at(-1) ?? '');
}
