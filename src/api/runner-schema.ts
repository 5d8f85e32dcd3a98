import * as z from 'zod';
import { count, duration, text } from './common.ts';

const strings = (description: string) => z.record(z.string(), z.string()).describe(description).optional();

/** Passed on as they are. The API server checks them when the Pod is made, and its refusal reaches the Workspace. */
const podObjects = (description: string) =>
  z
    .array(z.record(z.string(), z.unknown()).meta({ 'x-kubernetes-preserve-unknown-fields': true }))
    .describe(description)
    .optional();

const quantities = (description: string) =>
  z
    .record(z.string(), z.unknown().meta({ 'x-kubernetes-int-or-string': true }))
    .describe(description)
    .optional();

export const runnerSpec = z
  .object({
    serviceAccountName: text(
      'A ServiceAccount in the runner namespace, whose identity the modules get. Without it, the Pod has no token.',
    ).optional(),
    image: text("An image that is built on the provider's. By default that of --runner-image.").optional(),
    resources: z
      .object({
        requests: quantities('What the scheduler sets aside for the Pod.'),
        limits: quantities('The most that it may use. CPU and memory decide how many Workspaces it runs at once.'),
      })
      .describe("CPU, memory and disk of the Pod's container.")
      .optional(),
    nodeSelector: strings('Labels that the node must have.'),
    tolerations: podObjects('Taints that the Pod accepts, written as in a Pod.'),
    labels: strings('Further labels of the Pod.'),
    annotations: strings('Further annotations of the Pod.'),
    volumes: podObjects('Further volumes, written as in a Pod. Every namespace that uses this config gets them.'),
    volumeMounts: podObjects('Where those appear, written as in a container.'),
    maxPods: count('How many Pods each namespace may have for this config. 2 when absent.').min(1).optional(),
    idleTimeout: duration('How long a Pod without work stays. 15m when absent.').optional(),
  })
  .describe('Runs tofu in Pods of its own for each namespace, and not in the provider. It needs --runner-namespace.');

export type RunnerSpec = z.infer<typeof runnerSpec>;
