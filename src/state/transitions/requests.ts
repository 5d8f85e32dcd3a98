import { randomBytes } from 'node:crypto';
import { fingerprint } from '../../common/digest.ts';
import type { WorkspaceRecord } from '../record/record.ts';
import { type Transition, transition } from './transition.ts';

// What people ask for by annotation. Each request works once, since the annotations stay in Git.

const TOKENS_KEPT = 100;

export interface Token {
  annotation: string;
  token: string;
}

export const digestOf = ({ annotation, token }: Token): string => fingerprint(annotation, token).slice(0, 12);

export function isUsed(record: WorkspaceRecord, token: Token): boolean {
  return record.usedTokens?.includes(digestOf(token)) ?? false;
}

/** The last token of each annotation goes to the end of the list again, so that other requests never push it out. */
export const useToken = (token: Token): Transition =>
  transition((record) => {
    const digest = digestOf(token);
    if (record.lastTokens?.[token.annotation] === digest && isUsed(record, token)) return;
    const newest = new Set([...Object.values(record.lastTokens ?? {}), digest]);
    const others = record.usedTokens?.filter((used) => !newest.has(used)) ?? [];
    record.usedTokens = [...others, ...newest].slice(-TOKENS_KEPT);
    record.lastTokens = { ...record.lastTokens, [token.annotation]: digest };
  });

export const refuseRequest = (token: Token, problem: string, generation: number | undefined): Transition =>
  transition((record) => {
    useToken(token)(record);
    // The plugin of release 1.0 finds the problem by these words.
    const message = `${token.annotation} was ignored: ${problem}. Ask again with a new token`;
    const refusal = { token: digestOf(token), message, problem, generation };
    record.refusals = { ...record.refusals, [token.annotation]: refusal };
  });

export const spendApproval = (planId: string | undefined): Transition =>
  transition((record) => {
    record.approvals = { count: (record.approvals?.count ?? 0) + 1, last: planId };
  });

export const spendAcknowledgement = transition((record) => {
  record.acknowledgements++;
});

export const ensurePlanKey = transition((record) => {
  record.planKey ??= randomBytes(32).toString('base64');
});
