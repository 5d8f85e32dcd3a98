import { LAST_STATE } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { annotation, CREATE_SUCCEEDED } from '../../crossplane/annotations.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import { boundVersion } from '../../state/record/versions.ts';

// A record that comes back from a backup agrees with itself. Only the object can know that there was a later state.

interface LastState {
  serial: number;
  lineage: string;
  /** When the record got that state, as the record has it. */
  time: string;
}

/** The value of the annotation. An empty state has none, since nothing is lost with it. */
export function formatLastState(record: WorkspaceRecord, state: State): string | undefined {
  return exists(state) ? `${state.serial} ${timeOf(record)} ${state.lineage}` : undefined;
}

export function lastStateOf(workspace: Workspace): LastState | undefined {
  const [, serial, time, lineage] = annotation(workspace, LAST_STATE)?.match(/^(\d+) (\S+) (.+)$/) ?? [];
  return time && lineage ? { serial: Number(serial), lineage, time } : undefined;
}

/** Whether another pod has applied since the object was read, so that a state read since then would look like a lost one. */
export function isOvertaken(atStart: Workspace, latest: Workspace): boolean {
  return annotation(latest, LAST_STATE) !== annotation(atStart, LAST_STATE);
}

/** What the object knows of, if the state that tofu finds comes before it. */
export function laterStateThan(state: State, record: WorkspaceRecord, workspace: Workspace): LastState | undefined {
  const known = lastStateOf(workspace);
  // A person can push any state in place of the one that the object knows, and then the record is the newer.
  if (!known || timeOf(record) > known.time) return undefined;
  if (known.lineage === state.lineage) return state.serial < known.serial ? known : undefined;
  // A destroy removes the state before the object goes.
  return annotation(workspace, CREATE_SUCCEEDED) && !workspace.metadata.deletionTimestamp ? known : undefined;
}

function timeOf(record: WorkspaceRecord): string {
  const [boundAt, savedAt] = [record.binding?.since ?? '', boundVersion(record)?.savedAt ?? ''];
  return savedAt.localeCompare(boundAt) > 0 ? savedAt : boundAt;
}
