import { stat } from 'node:fs/promises';
import { forwardAbort, type Interruption } from '../../common/interruption.ts';
import { every } from '../../common/timers.ts';
import type { ResourceEvent, RunnerEvent } from '../protocol/events.ts';
import type { Execution, ExecutionResult, ExecutionSignals } from '../protocol/run.ts';
import { ifPresent } from '../system/files.ts';
import { RUN_VARIABLE } from '../system/liveness.ts';
import { problemOf } from '../tofu/problems.ts';
import type { Message } from '../tofu/stream.ts';
import { DiskWatch } from './disk-watch.ts';
import { applyPlan } from './relayed.ts';
import type { RootModule } from './root-module.ts';

const DISK_INTERVAL_MS = 500;
const STATE_INTERVAL_MS = 100;

const STEPS: Record<string, ResourceEvent['step']> = {
  apply_start: 'started',
  apply_complete: 'complete',
  apply_errored: 'errored',
};

type Emit = (event: RunnerEvent) => void;

/** Runs a command that writes the state, while the disk and the local state file are watched. */
export async function execute(
  module: RootModule,
  { runId, command }: Execution,
  { interrupt, kill, outOfMemory }: ExecutionSignals & { outOfMemory: AbortSignal },
  emit: Emit,
): Promise<ExecutionResult> {
  const { workdir, tofu } = module;
  const [shortage, exited] = [new AbortController(), new AbortController()];
  shortage.signal.addEventListener('abort', () => {
    const { kind, message, graceMs }: Interruption = shortage.signal.reason;
    emit({ type: 'mustStop', reason: { kind, message, graceMs } });
  });
  const unlink = forwardAbort(outOfMemory, shortage);
  const disk = new DiskWatch(workdir, shortage, () => emit({ type: 'gaps' }));
  void every(DISK_INTERVAL_MS, exited.signal, () => disk.look());
  if (workdir.localState) void watchFile(workdir.localState.file, exited.signal, () => emit({ type: 'stateChanged' }));
  const control = { signal: interrupt, kill, env: { [RUN_VARIABLE]: runId }, onMessage: translator(emit) };
  try {
    await workdir.noteRun(runId);
    await (command.type === 'apply'
      ? applyPlan(module, command.plan, control)
      : tofu.forget(command.addresses, control));
    // On a shared volume, the tofu of an earlier run can yet wake and leave its state here.
    await workdir.noteRun(undefined).catch(() => {});
    return {};
  } catch (error) {
    await disk.look(error);
    return { problem: problemOf(error), state: tofu.lastState };
  } finally {
    unlink();
    exited.abort();
  }
}

/** Turns the lines of tofu's stream into events. */
function translator(emit: Emit): (message: Message) => void {
  let hasBegun = false;
  return ({ type = '', hook, change, '@timestamp': time }) => {
    if (!hasBegun && (hook || change) && time) {
      hasBegun = true;
      emit({ type: 'begun', at: new Date(time).toISOString() });
    }
    const step = STEPS[type];
    if (hook && step)
      emit({ type: 'resource', address: hook.resource.addr, action: hook.action ?? '', step, id: hook.id_value });
  };
}

/** It polls, because a volume may be on a network file system, which tells no watcher of a change. */
function watchFile(file: string, done: AbortSignal, onChange: () => void): Promise<void> {
  let lastSeen: string | undefined;
  return every(STATE_INTERVAL_MS, done, async () => {
    const info = await ifPresent(stat(file));
    const seen = info && `${info.size} ${info.mtimeMs}`;
    if (seen !== lastSeen) onChange();
    lastSeen = seen;
  });
}
