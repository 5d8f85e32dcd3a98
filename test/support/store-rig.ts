import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { KubeConfig } from '@kubernetes/client-node';
import { ApiError, KubeClient } from '../../src/kube/client.ts';
import { Store } from '../../src/state/store.ts';
import { providerNamespace } from './index.ts';
import { localStateIn } from './local-state.ts';

import type { TestCluster } from './test-cluster.ts';

interface Fault {
  /** Counts requests from 0. */
  step: number;
  /** Whether that request takes effect, and only its answer is lost. */
  goesThrough: boolean;
  /** Whether all later requests fail as well, as when the process dies. */
  lasts: boolean;
}

export const stateOf = (serial: number, bytes = 10) =>
  JSON.stringify({ version: 4, serial, lineage: 'one', filler: randomBytes(bytes).toString('base64') });

export function storeRig(cluster: TestCluster) {
  /** A client for the real API server that fails on cue. */
  function faultyClient(fault?: Fault) {
    const config = new KubeConfig();
    config.loadFromFile(cluster.providerKubeconfig);
    const client = new KubeClient(config, { userAgent: 'test' });
    const counter = { steps: 0 };
    for (const method of ['get', 'create', 'replace', 'delete']) {
      const real = client[method].bind(client);
      client[method] = async (...args) => {
        const step = counter.steps++;
        if (!fault || step < fault.step || (step > fault.step && !fault.lasts)) return real(...args);
        if (step === fault.step && fault.goesThrough) await real(...args);
        throw new ApiError(0, 'injected');
      };
    }
    return { client, counter };
  }

  /** One pod's disk. Each call is a new process on it. */
  function disk(workspace: { name: string }, tofuWorkspace = 'default') {
    const { file, open: openState } = localStateIn(cluster.tempDirectory(), tofuWorkspace);
    const open = async (fault?: Fault) => {
      const { client, counter } = faultyClient(fault);
      const record = await new Store(client, providerNamespace).load(workspace);
      return { counter, record, local: await openState(record) };
    };
    return {
      open,
      write: (content: string) => writeFileSync(file, content),
      save: async (content?: string, fault?: Fault) => {
        if (content) writeFileSync(file, content);
        const { local, counter } = await open(fault);
        await local.save();
        return counter.steps;
      },
      sync: async () => {
        const { local } = await open();
        await local.save();
        await local.restore();
        return readFileSync(file, 'utf8');
      },
    };
  }

  return { faultyClient, disk };
}
