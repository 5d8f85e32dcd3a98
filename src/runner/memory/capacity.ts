import { availableParallelism, totalmem } from 'node:os';
import { findMemoryCgroup, readIfPossible } from './cgroup.ts';

const MIB = 1024 * 1024;
const CONTROLLER_BYTES = 256 * MIB;
/** One plan with a provider as large as AWS's. */
const RUN_BYTES = 768 * MIB;
/** Runs spend much of their time waiting for a cloud. */
const RUNS_PER_CPU = 2;
const MAX_DEFAULT = 4;

export interface Capacity {
  cpus: number;
  memoryBytes: number;
}

export function defaultConcurrency({ cpus, memoryBytes }: Capacity): number {
  const fitting = Math.min(cpus * RUNS_PER_CPU, (memoryBytes - CONTROLLER_BYTES) / RUN_BYTES, MAX_DEFAULT);
  return Math.max(Math.floor(fitting), 1);
}

/** The container's limits, from cgroup v2 or v1, or the machine's size where there are none. */
export function readCapacity(cgroupRoot = '/sys/fs/cgroup'): Capacity {
  const files = ['cpu.max', 'cpu/cpu.cfs_quota_us', 'cpu/cpu.cfs_period_us'];
  const [quota = 0, period = 0] = files
    .flatMap((file) => readIfPossible(`${cgroupRoot}/${file}`).match(/\S+/g) ?? [])
    .map(Number);
  return {
    cpus: Math.min(quota > 0 && period > 0 ? quota / period : Number.POSITIVE_INFINITY, availableParallelism()),
    memoryBytes: findMemoryCgroup(cgroupRoot)?.limitBytes ?? totalmem(),
  };
}
