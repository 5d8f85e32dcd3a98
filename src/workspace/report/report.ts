import type { Workspace } from '../../api/model.ts';
import type { WorkspaceStatus } from '../../api/workspace-schema.ts';
import type { Event } from '../../kube/events.ts';
import { eventsOf } from './events.ts';
import type { ReportInput } from './input.ts';
import { type Measurement, measurementsOf } from './metrics.ts';
import { statusOf } from './status.ts';

export interface Report {
  status: WorkspaceStatus;
  events: Event[];
  measurements: Measurement[];
}

/** What people and dashboards learn of a reconcile. It is pure. `latest` is the object whose status is replaced. */
export function reportOf(input: ReportInput, latest: Workspace): Report {
  return {
    status: statusOf(input, latest),
    events: eventsOf(input),
    measurements: measurementsOf(input),
  };
}
