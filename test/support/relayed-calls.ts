import type { TofuCall } from '../../src/dev/provider/tofu-recorder.ts';

/** How many of each command went through the relay, and how many there were. */
export function countRelayed(calls: TofuCall[]) {
  const count = (name: string) => {
    const all = calls.filter(({ command }) => command === name);
    return { relayed: all.filter(({ isAttached }) => isAttached).length, all: all.length };
  };
  return { plan: count('plan'), show: count('show'), apply: count('apply') };
}
