import type { RunnerSpec } from '../api/runner-schema.ts';
import { fingerprint } from '../common/digest.ts';
import { parseDuration } from '../common/duration.ts';
import { canonicalJson } from '../common/json.ts';
import { RUNNER_PROGRAM, type RunnerPodSettings } from '../runner/remote/messages.ts';
import { RUNNER_PORT } from '../runner/remote/transport.ts';

// The Pod that a team gets. The next release meets these Pods, so the names here are like a stored format.

const PREFIX = 'opentofu.upbound.io/';
export const GROUP_LABEL = `${PREFIX}runner-group`;
export const TEAM_LABEL = `${PREFIX}team`;
export const NAMESPACE_LABEL = `${PREFIX}namespace`;
export const APPLYING_LABEL = `${PREFIX}applying`;
export const PREVIEW_LABEL = `${PREFIX}previews`;
export const CONFIG_ANNOTATION = `${PREFIX}config`;
export const TEMPLATE_ANNOTATION = `${PREFIX}template`;
export const PROVIDER_ANNOTATION = `${PREFIX}provider-settings`;
export const IDLE_ANNOTATION = `${PREFIX}idle-timeout`;
export const SECRET_ANNOTATION = `${PREFIX}key-secret`;
export const CONTAINER = 'runner';
/** The one entry of its Secret that a Pod can read. */
export const CONNECTION_KEY = 'connection';

const DEFAULT_MAX_PODS = 2;
const DEFAULT_IDLE_TIMEOUT = '15m';
const KEY_DIRECTORY = '/var/run/secrets/opentofu';
/** After the grace of its applies, a runner interrupts them, and waits for the provider to take their states. */
const HANDOVER_SECONDS = 90;
const MAX_NAME_PREFIX = 36;
const LASTING_VOLUMES = ['persistentVolumeClaim', 'nfs', 'csi'];

/** The Workspaces of one namespace that use one config. They alone share Pods. */
export interface TeamName {
  /** Absent for cluster-scoped Workspaces. */
  namespace: string | undefined;
  config: { kind: string; name: string };
  /** Previews run code that nobody has reviewed, so they are a team of their own. */
  isPreview?: boolean | undefined;
}

/** What the provider's flags and environment contribute. */
export interface PodOptions {
  namespace: string;
  /** Deployments that serve different Workspaces keep apart. */
  group: string;
  /** The provider's own, since it ends up in states through `path.cwd`. */
  workRoot: string;
  settings: RunnerPodSettings;
}

export interface Template {
  team: string;
  /** Changes with all that the config puts into the Pod. */
  hash: string;
  /** Changes with the rest, on which replicas can differ during a rollout. */
  providerHash: string;
  /** One for each Pod that the team may have, so that replicas cannot make more between them. */
  nameOf(ordinal: number): string;
  maxPods: number;
  podFor(name: string, secretName: string): { metadata: { name: string; namespace: string }; spec: object };
}

export function teamIdOf({ namespace, config, isPreview }: TeamName, group: string): string {
  return fingerprint(namespace, config.kind, config.name, group, ...(isPreview ? ['previews'] : [])).slice(0, 16);
}

export function templateFor(name: TeamName, runner: RunnerSpec, image: string, options: PodOptions): Template {
  const { maxPods = DEFAULT_MAX_PODS, ...spec } = runner;
  const { namespace, config, isPreview } = name;
  const team = teamIdOf(name, options.group);
  const [hash, providerHash] = [fingerprint(canonicalJson(spec)), fingerprint(canonicalJson([image, options]))];
  const prefix = [isPreview && 'preview', namespace, config.name]
    .filter(Boolean)
    .join('-')
    .replace(/[^a-z0-9]/g, '-');
  const { labels, annotations } = protection(false);
  const metadata = {
    namespace: options.namespace,
    labels: {
      ...spec.labels,
      ...labels,
      'app.kubernetes.io/name': 'provider-opentofu-runner',
      [GROUP_LABEL]: options.group,
      [TEAM_LABEL]: team,
      [NAMESPACE_LABEL]: namespace ?? '',
      ...(isPreview && { [PREVIEW_LABEL]: 'true' }),
    },
    annotations: {
      ...spec.annotations,
      ...annotations,
      [CONFIG_ANNOTATION]: `${config.kind}/${config.name}`,
      [TEMPLATE_ANNOTATION]: hash,
      [PROVIDER_ANNOTATION]: providerHash,
      [IDLE_ANNOTATION]: spec.idleTimeout ?? DEFAULT_IDLE_TIMEOUT,
    },
  };
  return {
    team,
    hash,
    providerHash,
    maxPods: isPreview ? 1 : maxPods,
    nameOf: (ordinal) => `${prefix.slice(0, MAX_NAME_PREFIX)}-${team}-${ordinal}`,
    podFor: (podName, secretName) => ({
      metadata: {
        ...metadata,
        name: podName,
        annotations: { ...metadata.annotations, [SECRET_ANNOTATION]: secretName },
      },
      spec: podSpecOf({ ...spec, image }, options, secretName),
    }),
  };
}

export function idleMsIn(annotations: Record<string, string>): number {
  return parseDuration(annotations[IDLE_ANNOTATION] ?? DEFAULT_IDLE_TIMEOUT) ?? 0;
}

/** Whether a file is written to a volume that stays when the Pod goes. */
export function outlastsPod(file: string, { volumes = [], volumeMounts = [] }: RunnerSpec = {}): boolean {
  const [mount] = volumeMounts
    .filter(({ mountPath }) => file.startsWith(String(mountPath).replace(/\/*$/, '/')))
    .sort((a, b) => String(b.mountPath).length - String(a.mountPath).length);
  const volume = mount && !mount.readOnly && volumes.find(({ name }) => name === mount.name);
  return Boolean(volume && LASTING_VOLUMES.some((type) => type in volume));
}

/** The label is for a PodDisruptionBudget. The autoscalers go by annotations of their own. */
export function protection(isOn: boolean): Record<'labels' | 'annotations', Record<string, string>> {
  return {
    labels: { [APPLYING_LABEL]: String(isOn) },
    annotations: {
      'cluster-autoscaler.kubernetes.io/safe-to-evict': String(!isOn),
      'karpenter.sh/do-not-disrupt': String(isOn),
    },
  };
}

function podSpecOf(spec: RunnerSpec, { workRoot, settings }: PodOptions, secretName: string): object {
  const { serviceAccountName, image, resources, nodeSelector, tolerations, volumes = [], volumeMounts = [] } = spec;
  const scratch = [
    { name: 'opentofu-work', mountPath: workRoot },
    { name: 'opentofu-tmp', mountPath: '/tmp' },
  ].filter(({ mountPath }) => !volumeMounts.some((theirs) => theirs.mountPath === mountPath));
  const key = { secretName, items: [{ key: CONNECTION_KEY, path: CONNECTION_KEY }] };
  return {
    // A container that has ended proves that its tofu has, and a restart would take that proof away.
    restartPolicy: 'Never',
    serviceAccountName,
    ...(!serviceAccountName && { automountServiceAccountToken: false }),
    enableServiceLinks: false,
    nodeSelector,
    tolerations,
    terminationGracePeriodSeconds: Math.ceil(settings.shutdownGraceMs / 1000) + HANDOVER_SECONDS,
    // The user comes from the image, or from OpenShift, which refuses a Pod that names one.
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        name: CONTAINER,
        image,
        command: [RUNNER_PROGRAM, JSON.stringify(settings), `${KEY_DIRECTORY}/${CONNECTION_KEY}`, '$(POD_IP)'],
        env: [
          { name: 'XP_TF_DIR', value: workRoot },
          { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
        ],
        ports: [{ name: 'runner', containerPort: RUNNER_PORT }],
        resources,
        terminationMessagePolicy: 'FallbackToLogsOnError',
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        },
        volumeMounts: [...scratch, { name: 'opentofu-key', mountPath: KEY_DIRECTORY, readOnly: true }, ...volumeMounts],
      },
    ],
    volumes: [
      ...scratch.map(({ name }) => ({ name, emptyDir: {} })),
      { name: 'opentofu-key', secret: key },
      ...volumes,
    ],
  };
}
