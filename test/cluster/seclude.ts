import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';

// Runs in new network, mount, PID, IPC, UTS and cgroup namespaces, and keeps a kubelet from changing the machine.

export const NODE_IP = '10.244.0.1';
export const POD_RANGE = '10.244.0.0/24';
/** The first of the control plane's range. There is no kube-proxy, so it is simply an address of the node. */
export const API_SERVICE_IP = '10.0.0.1';
export const BRIDGE = 'cni0';

/** What the kubelet would otherwise set for the whole machine. It finds them set, in files of our own. */
const KERNEL_SETTINGS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};

const run = (command: string, ...args: string[]) => execaSync(command, args);
const bind = (from: string, to: string) => run('mount', '--bind', from, to);
// Without "bind", a remount would change the file system for the whole machine.
const makeReadOnly = (path: string) => run('mount', '-o', 'remount,bind,ro', path);

/** Afterwards only `home` can be written to, and only `cgroups` are in sight. */
export function secludeFiles(home: string, cgroups: Record<string, string>): void {
  let covers = 0;
  const cover = (path: string, content?: string) => {
    const own = join(home, `cover-${covers++}`);
    if (content === undefined) mkdirSync(own);
    else writeFileSync(own, content);
    bind(own, path);
  };
  bind(home, home);
  for (const path of ['/run', '/dev/shm']) run('mount', '-t', 'tmpfs', 'tmpfs', path);
  for (const path of ['/var/lib', '/var/log']) cover(path);
  bind('/dev/null', '/dev/kmsg');

  mkdirSync('/run/cgroups');
  run('mount', '-t', 'tmpfs', '-o', 'mode=755', 'tmpfs', '/run/cgroups');
  for (const [hierarchy, path] of Object.entries(cgroups)) {
    mkdirSync(`/run/cgroups/${hierarchy}`);
    bind(path, `/run/cgroups/${hierarchy}`);
  }
  run('umount', '--recursive', '/sys');
  run('mount', '-t', 'sysfs', '-o', 'ro', 'sysfs', '/sys');
  run('mount', '--move', '/run/cgroups', '/sys/fs/cgroup');

  // The network's settings belong to our own namespace.
  for (const path of ['/proc/sys', '/proc/sys/net']) bind(path, path);
  makeReadOnly('/proc/sys');
  for (const [name, value] of Object.entries(KERNEL_SETTINGS)) cover(`/proc/sys/${name}`, `${value}\n`);
  cover('/etc/hosts', `127.0.0.1 localhost\n${NODE_IP} node\n`);
  cover('/etc/resolv.conf', 'nameserver 127.0.0.1\n');
  makeReadOnly('/');
}

/** There is no route out. */
export function secludeNetwork(): void {
  run('hostname', 'node');
  run('ip', 'link', 'set', 'lo', 'up');
  run('ip', 'address', 'add', `${API_SERVICE_IP}/32`, 'dev', 'lo');
  // Without an address of its own, a bridge takes that of a port, and changes it as Pods go.
  run('ip', 'link', 'add', BRIDGE, 'address', '02:00:00:00:00:01', 'type', 'bridge');
  run('ip', 'address', 'add', `${NODE_IP}/24`, 'dev', BRIDGE);
  run('ip', 'link', 'set', BRIDGE, 'up');
}
