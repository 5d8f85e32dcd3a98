import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { totalmem } from 'node:os';
import { dirname, join } from 'node:path';

/** The memory limit that this process shares with its children. Its files are in memory, so it reads them synchronously. */
export interface MemoryCgroup {
  limitBytes: number;
  /** Without the page cache, which the kernel drops before it kills. */
  usedBytes(): number;
  processes(): { pid: number; group: number; directory: string; bytes: number }[];
}

const VERSIONS = [
  {
    mount: 'memory',
    entry: /^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$/m,
    limit: 'memory.limit_in_bytes',
    used: /^total_(?:rss|shmem) (\d+)/gm,
  },
  {
    mount: '',
    entry: /^0::(.*)$/m,
    limit: 'memory.max',
    used: /^(?:anon|shmem|slab_unreclaimable|pagetables) (\d+)/gm,
  },
];

/** Undefined if there is no limit below the machine's size. The limit may be the pod's, above the container's cgroup. */
export function findMemoryCgroup(
  root = '/sys/fs/cgroup',
  membership = readIfPossible('/proc/self/cgroup'),
): MemoryCgroup | undefined {
  for (const { mount, entry, limit, used } of VERSIONS) {
    const top = join(root, mount);
    // A container may have only its own cgroup mounted, at the top, whatever path it is said to have.
    const levels = [join(top, membership.match(entry)?.[1] ?? '').replace(/\/$/, '')];
    for (const level of levels) if (level.startsWith(`${top}/`)) levels.push(dirname(level));
    const own = levels.find((level) => existsSync(level));
    const [tightest] = levels
      .map((directory) => ({ directory, limitBytes: Number(readIfPossible(join(directory, limit))) }))
      .filter(({ limitBytes }) => limitBytes > 0 && limitBytes < totalmem())
      .sort((a, b) => a.limitBytes - b.limitBytes);
    if (!own || !tightest) continue;
    return {
      limitBytes: tightest.limitBytes,
      usedBytes: () => sumOf(readIfPossible(join(tightest.directory, 'memory.stat')), used),
      processes: () => readIfPossible(join(own, 'cgroup.procs')).split('\n').filter(Boolean).flatMap(inspect),
    };
  }
  return undefined;
}

export function readIfPossible(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

function inspect(pid: string): ReturnType<MemoryCgroup['processes']> {
  try {
    const status = readFileSync(`/proc/${pid}/status`, 'utf8');
    const [group, kibibytes] = [sumOf(status, /^NSpgid:\s*(\d+)/gm), sumOf(status, /^Rss(?:Anon|Shmem):\s*(\d+)/gm)];
    return [{ pid: Number(pid), group, directory: readlinkSync(`/proc/${pid}/cwd`), bytes: kibibytes * 1024 }];
  } catch {
    // It has ended.
    return [];
  }
}

function sumOf(text: string, figures: RegExp): number {
  return [...text.matchAll(figures)].reduce((sum, [, figure]) => sum + Number(figure), 0);
}
