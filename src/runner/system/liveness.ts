import { randomUUID } from 'node:crypto';
import { readFile, readlink } from 'node:fs/promises';
import { hostname, userInfo } from 'node:os';
import type { ProcessIdentity, RunReference, Sighting } from '../protocol/run.ts';
import { namesIn } from './files.ts';
import { signalProcess } from './signals.ts';

/** Set for an apply, so that its processes can be found again, even if we die right after starting them. */
export const RUN_VARIABLE = 'CROSSPLANE_OPENTOFU_RUN';
const TOKEN_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/token';

const tryRead = (path: string): Promise<string | undefined> => readFile(path, 'utf8').catch(() => undefined);

export async function identifyProcess(): Promise<ProcessIdentity> {
  return {
    instance: randomUUID(),
    host: hostname(),
    podUid: podUidIn(await tryRead(TOKEN_FILE)),
    bootId: (await tryRead('/proc/sys/kernel/random/boot_id'))?.trim(),
    pidNamespace: await readlink('/proc/self/ns/pid').catch(() => undefined),
    pid: process.pid,
    startTime: (await processInfo(process.pid))?.startTime,
  };
}

function podUidIn(token: string | undefined): string | undefined {
  try {
    const claims: { 'kubernetes.io'?: { pod?: { uid?: string } } } = JSON.parse(
      Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString(),
    );
    return claims['kubernetes.io']?.pod?.uid;
  } catch {
    return undefined;
  }
}

/** `visible`: we see the same processes as it did. `ended`: all that it started has ended. */
export function reach(theirs: ProcessIdentity, ours: ProcessIdentity): 'visible' | 'ended' | 'unknown' {
  if (theirs.host !== ours.host || theirs.podUid !== ours.podUid || !theirs.bootId || !ours.bootId) return 'unknown';
  if (theirs.bootId === ours.bootId && theirs.pidNamespace === ours.pidNamespace) return 'visible';
  // A pod's container is restarted only once all its processes are dead. Elsewhere, two machines can share a name.
  return ours.podUid ? 'ended' : 'unknown';
}

/** Whether the controller is known to have ended. Its tofu may have outlived it. */
export async function hasEnded(theirs: ProcessIdentity, ours: ProcessIdentity): Promise<boolean> {
  const view = reach(theirs, ours);
  return view === 'ended' || (view === 'visible' && !(await isRunning(theirs)));
}

export async function probeRun(run: RunReference, self: ProcessIdentity): Promise<Sighting> {
  const view = viewOf(run, self);
  if (view === 'ended') return { controller: false, tofu: false };
  if (view === 'unknown') return { controller: undefined, tofu: undefined };
  const { tofu } = await processesOfRun(run.id);
  return { controller: await isRunning(run.process), tofu: tofu !== undefined };
}

export async function stopRun(run: RunReference, self: ProcessIdentity, how: 'interrupt' | 'kill'): Promise<void> {
  if (viewOf(run, self) !== 'visible') return;
  const { tofu, others } = await processesOfRun(run.id);
  if (how === 'interrupt' && tofu) signalProcess(tofu, 'SIGTERM');
  if (how === 'kill') for (const pid of tofu ? [-tofu, ...others] : others) signalProcess(pid, 'SIGKILL');
}

/** This process waits for each tofu that it starts, so a run of its own that it is not executing has ended. */
function viewOf({ process: theirs }: RunReference, self: ProcessIdentity): ReturnType<typeof reach> {
  return theirs.instance === self.instance ? 'ended' : reach(theirs, self);
}

async function isRunning({ pid, startTime }: ProcessIdentity): Promise<boolean> {
  const info = await processInfo(pid);
  return info !== undefined && info.startTime === startTime;
}

/** The tofu process of a run, and whatever else is left of its process group and its plugins. */
async function processesOfRun(runId: string): Promise<{ tofu: number | undefined; others: number[] }> {
  let tofu: number | undefined;
  const others: number[] = [];
  for (const pid of (await namesIn('/proc')).map(Number).filter(Number.isInteger)) {
    const environment = await tryRead(`/proc/${pid}/environ`);
    if (!environment?.includes(`${RUN_VARIABLE}=${runId}\0`)) continue;
    const info = await processInfo(pid);
    if (!info) continue;
    const isLeader = info.group === pid;
    if (isLeader && (await tryRead(`/proc/${pid}/cmdline`))?.includes('\0-json\0')) tofu = pid;
    // The relay starts each plugin in a process group of its own.
    else if (!isLeader || environment.includes('\0PLUGIN_UNIX_SOCKET_DIR=')) others.push(pid);
  }
  return { tofu, others };
}

/** Undefined for a process that has ended, also if nobody has reaped it. */
async function processInfo(pid: number): Promise<{ group: number; startTime: string | undefined } | undefined> {
  const stat = await tryRead(`/proc/${pid}/stat`);
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields && fields[0] !== 'Z' ? { group: Number(fields[2]), startTime: fields[19] } : undefined;
}

/** How tofu signs a lock: user@host. For a uid that /etc/passwd does not have, it takes $USER or leaves that out. */
export function lockSignatures(env: NodeJS.ProcessEnv): string[] {
  const users = new Set(['', env.USER ?? '']);
  try {
    users.add(userInfo().username);
  } catch {
    // No entry.
  }
  return [...users].map((user) => `${user}@${hostname()}`);
}
