import type { Steps } from '../../src/workspace/model/findings.ts';

/** Runs a stage to its end. */
export async function findingsOf(steps: Steps<unknown>) {
  const findings = [];
  for await (const finding of steps) findings.push(finding);
  return findings;
}
