import { truncate } from '../common/text.ts';
import { keyOf } from '../kube/objects.ts';
import { describeViolation } from '../policy/engine/rules.ts';
import { type DiffResult, verdictOf } from './diff-result.ts';
import { oneLine, printable } from './printable.ts';

/** A comment on GitHub may have 65,536 characters. */
const MAX_LENGTH = 60_000;
const MAX_ROWS = 200;
/** With less room than this, a Workspace keeps only its row in the table. */
const MIN_SECTION_LENGTH = 600;
const URGENCY: DiffResult['result'][] = ['Error', 'Denied', 'Waiting', 'Changes', 'NoChanges'];

/** A comment for a pull request. Whatever comes from a manifest or a module is inside code, where it can do nothing. */
export function asMarkdown(all: DiffResult[], notes: string[]): string[] {
  const results = all.toSorted((a, b) => URGENCY.indexOf(a.result) - URGENCY.indexOf(b.result));
  const rows = results
    .slice(0, MAX_ROWS)
    .map((each) => `| ${code(keyOf(each))} | ${verdictOf(each)} | ${each.plan ? code(each.plan.summary) : ''} |`);
  const head = [
    '### OpenTofu plan',
    ...(rows.length > 0 ? ['', '| Workspace | Result | Plan |', '| --- | --- | --- |', ...rows] : []),
    ...(results.length > MAX_ROWS ? ['', `And ${results.length - MAX_ROWS} more.`] : []),
    ...(notes.length > 0 ? ['', fenced(notes.join('\n'))] : []),
  ];

  // The shortest go first, and leave what they do not need to the others.
  const detailed = results.filter((each) => remarksOf(each) || each.plan);
  let room = MAX_LENGTH - head.join('\n').length;
  const shown = detailed.slice(0, Math.max(Math.floor(room / MIN_SECTION_LENGTH), 0));
  const sections = new Map<DiffResult, string>();
  const sizeOf = (each: DiffResult): number => remarksOf(each).length + planTextOf(each).length;
  for (const each of shown.toSorted((a, b) => sizeOf(a) - sizeOf(b))) {
    const section = sectionOf(each, Math.floor(room / (shown.length - sections.size)));
    sections.set(each, section);
    room -= section.length + 2;
  }
  const omitted = detailed.length - shown.length;
  return [
    ...head,
    ...shown.flatMap((each) => ['', sections.get(each) ?? '']),
    ...(omitted > 0 ? ['', `The details of ${omitted} more do not fit in a comment.`] : []),
  ];
}

function sectionOf(result: DiffResult, length: number): string {
  const title = `#### ${code(keyOf(result))}`;
  // The rest is for the tags and the fences.
  const room = Math.max(length - title.length - 200, 100);
  const remarks = truncate(remarksOf(result), room / 2);
  const plan = cut(planTextOf(result), room - remarks.length);
  return [
    title,
    ...(remarks ? [fenced(remarks)] : []),
    ...(plan ? ['<details><summary>Show the plan</summary>', fenced(plan, 'diff'), '</details>'] : []),
  ].join('\n\n');
}

function remarksOf({ error, violations, failedChecks, notes }: DiffResult): string {
  return [
    ...(error ? [error] : []),
    ...violations.map((violation) => `${violation.effect}: ${describeViolation(violation)}`),
    ...failedChecks.map(({ address, message }) => `${address} fails: ${message}`),
    ...notes.map((note) => `Note: ${note}`),
  ].join('\n');
}

/** The list comes first, since it has the deletions first, and the text may be cut. */
function planTextOf({ plan }: DiffResult): string {
  if (!plan) return '';
  const { resources, omitted, text = '' } = plan;
  const list = resources.map(({ action, address }) => `# ${action} ${address}`);
  // A diff is coloured by its first column, where `!` stands for a change.
  const coloured = text
    .trim()
    .replace(/^( +)([-+~]) /gm, (_, indent, sign) => `${sign === '~' ? '!' : sign}${indent} `);
  return [...list, ...(omitted > 0 ? [`# and ${omitted} more`] : []), '', coloured].join('\n').trim();
}

function cut(text: string, length: number): string {
  if (text.length <= length) return text;
  return `${text.slice(0, Math.max(text.lastIndexOf('\n', length), 0))}\n[the rest does not fit in a comment]`;
}

function fenced(text: string, language = 'text'): string {
  // No run of backticks is left that could close the fence.
  return `\`\`\`\`${language}\n${printable(text).replace(/```(?=`)/g, '``` ')}\n\`\`\`\``;
}

/** For names and counts, which have no use for these characters. */
function code(text: string): string {
  return `\`${oneLine(text).replace(/[`|]/g, ' ')}\``;
}
