import { type Blob, failureOf, type WorkspaceRecord } from '../record.ts';
import { type Transition, transition } from './transition.ts';

// What was applied, and what came of it.

const MAX_REPORTED_DRIFT = 1000;

/** Hashes for the record's fields of the same names. */
export interface Applied {
  applied: string;
  written: string;
}

/** An apply has succeeded, or a plan has found nothing to do. */
export const noteApplied = ({ applied, written }: Applied): Transition =>
  transition((record) => {
    Object.assign(record, { applied, written, reportedDrift: undefined, failure: undefined });
  });

/** Until an apply succeeds, nobody knows which inputs the resources match, or which configuration the state does. */
export const beginApply = (written: string): Transition =>
  transition((record) => {
    Object.assign(record, { failure: failureOf(record), applied: undefined });
    if (record.written !== written) record.written = '';
  });

/** What is left out stays as it was. */
export const keepInputs = ({ inputs, lockFile }: Pick<WorkspaceRecord, 'inputs' | 'lockFile'>): Transition =>
  transition((record) => {
    record.inputs = inputs ?? record.inputs;
    record.lockFile = lockFile ?? record.lockFile;
  });

export const keepOutputs = (sensitiveOutputs: Blob | undefined, exactOutputs: Blob | undefined): Transition =>
  transition((record) => {
    Object.assign(record, { sensitiveOutputs, exactOutputs });
  });

export const reportDrift = (subjects: string[]): Transition =>
  transition((record) => {
    record.reportedDrift = subjects.slice(0, MAX_REPORTED_DRIFT);
  });

export const turnRelayOff = (uid: string): Transition =>
  transition((record) => {
    record.relayOffFor = uid;
  });
