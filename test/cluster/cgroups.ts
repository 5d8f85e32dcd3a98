import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { poll } from '../../src/dev/cluster/poll.ts';

/** Makes a cgroup below our own in each v1 hierarchy, and gives their paths by the hierarchy's name. */
export function makeCgroups(name: string): Record<string, string> {
  const own = [...readFileSync('/proc/self/cgroup', 'utf8').matchAll(/^\d+:(?:name=)?([^:]+):(.*)$/gm)];
  if (own.length === 0) throw new Error('a node of its own needs cgroup v1. On this machine, use --kind');
  const made = own.map(([, hierarchy, path]) => {
    const parent = join('/sys/fs/cgroup', hierarchy, path);
    const child = join(parent, name);
    mkdirSync(child);
    // A new cpuset is empty, and by default the whole node would weigh as much as one process.
    for (const file of hierarchy === 'cpuset' ? ['cpuset.cpus', 'cpuset.mems'] : [])
      writeFileSync(join(child, file), readFileSync(join(parent, file)));
    if (existsSync(join(child, 'cpu.shares'))) writeFileSync(join(child, 'cpu.shares'), '4096');
    return [hierarchy, child];
  });
  return Object.fromEntries(made);
}

/** A cgroup can be removed only once its last process has ended. */
export async function removeCgroups(cgroups: Record<string, string>): Promise<void> {
  const remove = (path: string) => {
    for (const entry of readdirSync(path, { withFileTypes: true }))
      if (entry.isDirectory()) remove(join(path, entry.name));
    rmdirSync(path);
  };
  for (const path of Object.values(cgroups))
    await poll(`${path} to be empty`, () => {
      try {
        remove(path);
        return true;
      } catch (error) {
        if (error.code !== 'EBUSY') throw error;
        return false;
      }
    });
}
