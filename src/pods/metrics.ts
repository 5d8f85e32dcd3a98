import { Gauge, type Registry } from 'prom-client';
import type { RunnerPods } from './pool.ts';
import { POD_STATES } from './runner-pod.ts';

export function addRunnerGauges(registry: Registry, pods: Pick<RunnerPods, 'count' | 'waiting'>): void {
  const registers = [registry];
  new Gauge({
    name: 'opentofu_runners',
    help: `Runner Pods by state: ${POD_STATES.join(', ')}. Every replica counts them all.`,
    labelNames: ['state'],
    registers,
    collect() {
      for (const state of POD_STATES) this.set({ state }, pods.count(state));
    },
  });
  new Gauge({
    name: 'opentofu_runs_waiting_for_runner',
    help: 'Workspaces that wait for a place in a runner Pod.',
    registers,
    collect() {
      this.set(pods.waiting);
    },
  });
}
