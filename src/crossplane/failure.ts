import { messageOf } from '../common/errors.ts';

/** Event reasons and message prefixes as crossplane-runtime has them. People alert on both. */
const STAGES = {
  policies: { reason: 'CannotUseInvalidManagementPolicy', prefix: '' },
  initialize: { reason: 'CannotInitializeManagedResource', prefix: '' },
  connect: { reason: 'CannotConnectToProvider', prefix: 'connect failed: ' },
  observe: { reason: 'CannotObserveExternalResource', prefix: 'observe failed: ' },
  publish: { reason: 'CannotPublishConnectionDetails', prefix: '' },
  annotate: { reason: 'CannotUpdateManagedResource', prefix: '' },
  create: { reason: 'CannotCreateExternalResource', prefix: 'create failed: ' },
  update: { reason: 'CannotUpdateExternalResource', prefix: 'update failed: ' },
  delete: { reason: 'CannotDeleteExternalResource', prefix: 'delete failed: ' },
} as const;

export type Stage = keyof typeof STAGES;

/** An error, with the stage of the reconcile in which it happened. */
export class Failure extends Error {
  readonly stage: Stage;

  constructor(stage: Stage, cause: unknown) {
    super(messageOf(cause), { cause });
    this.stage = stage;
  }

  get eventReason(): string {
    return STAGES[this.stage].reason;
  }

  get conditionPrefix(): string {
    return STAGES[this.stage].prefix;
  }
}
