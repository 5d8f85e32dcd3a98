import { type Blob, failureOf, type WorkspaceRecord } from '../record/record.ts';
import { type Transition, transition } from './transition.ts';

// What was applied, and what came of it.

const MAX_REPORTED_DRIFT = 1000;
const MAX_FORMER_INPUTS = 5;

export type AppliedHashes = Required<Pick<WorkspaceRecord, 'appliedInputsHash' | 'configurationHash'>>;

/** An apply has succeeded, or a plan has found nothing to do. */
export const noteApplied = ({ appliedInputsHash, configurationHash }: AppliedHashes): Transition =>
  transition((record) => {
    Object.assign(record, { appliedInputsHash, configurationHash, reportedDrift: undefined, failure: undefined });
  });

/** Until an apply succeeds, nobody knows which inputs the resources match, or which configuration the state does. */
export const beginApply = (configurationHash: string): Transition =>
  transition((record) => {
    Object.assign(record, { failure: failureOf(record), appliedInputsHash: undefined });
    if (record.configurationHash !== configurationHash) record.configurationHash = '';
  });

/** What is left out stays as it was. */
export const keepInputs = ({ inputs, lockFile }: Pick<WorkspaceRecord, 'inputs' | 'lockFile'>): Transition =>
  transition((record) => {
    if (inputs && record.inputs && inputs.sha256 !== record.inputs.sha256) {
      // The oldest is what was last applied whole, and the others were each applied at most in part.
      const [oldest = record.inputs, ...later] = [...(record.formerInputs ?? []), record.inputs];
      record.formerInputs = [oldest, ...later.slice(1 - MAX_FORMER_INPUTS)];
    }
    record.inputs = inputs ?? record.inputs;
    record.lockFile = lockFile ?? record.lockFile;
  });

/** A plan has found nothing to do, so no resource has those values any more. */
export const forgetFormerInputs = transition((record) => {
  record.formerInputs = undefined;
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
