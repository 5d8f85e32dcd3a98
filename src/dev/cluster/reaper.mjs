// Cleans up one sandbox when standard input closes, which happens even if the sandbox's owner is killed.
// Input: "+PID" when a process group starts, "-PID" when it has ended.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

const [directory, descendantsFile] = process.argv.slice(2);

function commandLine(pid) {
  if (!existsSync('/proc/self')) return spawnSync('ps', ['-ww', '-o', 'command=', '-p', `${pid}`]).stdout.toString();
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8');
  } catch {
    return '';
  }
}

function killWithGroup(pid) {
  for (const target of [-pid, pid]) {
    try {
      process.kill(target, 'SIGKILL');
    } catch {
      // It has ended, or leads no group.
    }
  }
}

const children = new Set();
for await (const line of createInterface({ input: process.stdin })) {
  const pid = Number(line.slice(1));
  if (line.startsWith('+')) children.add(pid);
  else children.delete(pid);
}
for (const pid of children) killWithGroup(pid);

// Nobody reports the end of a descendant, so its id may be a stranger's by now. Ours run from inside the sandbox.
const descendants = existsSync(descendantsFile) ? readFileSync(descendantsFile, 'utf8').split('\n') : [];
for (const pid of descendants.filter(Boolean).map(Number)) {
  if (commandLine(pid).includes(`${directory}/`)) killWithGroup(pid);
}

rmSync(directory, { recursive: true, force: true, maxRetries: 10 });
