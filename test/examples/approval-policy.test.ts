import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { clusterScope, eventually, namespacedScope, objectPath, useCluster } from '../support/index.ts';
import { installCompositeCrd } from './composite-crd.ts';
import { examplePath } from './manifests.ts';

// The users `dev` and `lead` may both write every kind. Only `lead` has the example's role.

const cluster = useCluster({ provider: false, ownApiServer: true });
const A = 'opentofu.upbound.io/';
const guarded = ['approve', 'acknowledge', 'forget', 'unlock', 'import', 'moved-from', 'moved-to'];
const refusal = 'only those who may approve';

const workspaceSpec = (fields) => ({ forProvider: { source: 'Inline', module: '#', ...fields } });
const kinds = [
  { apiVersion: clusterScope.apiVersion, kind: 'Workspace', specOf: workspaceSpec },
  { apiVersion: namespacedScope.apiVersion, kind: 'Workspace', namespace: 'default', specOf: workspaceSpec },
  {
    apiVersion: 'platform.example.org/v1alpha1',
    kind: 'TofuWorkspace',
    namespace: 'default',
    specOf: (fields) => ({ module: '#', ...fields }),
  },
];

beforeAll(async () => {
  await installCompositeCrd(cluster);
  await cluster.kubectl(['apply', '-f', examplePath('approval-policy.yaml')]);
  const apiGroups = kinds.map(({ apiVersion }) => apiVersion.split('/')[0]);
  await cluster.api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: 'editor' },
    rules: [{ apiGroups, resources: ['*'], verbs: ['get', 'create', 'patch'] }],
  });
  const bind = (role, ...users) =>
    cluster.kubectl(['create', 'clusterrolebinding', role, `--clusterrole=${role}`, ...users]);
  await bind('editor', '--user=dev', '--user=lead');
  await bind('tofu-approver', '--user=lead');
});

/** A server-side apply, which creates or updates. The result is empty, or the API server's refusal. */
async function applyAs(user, manifest) {
  const { url, ca, tokens } = cluster.apiServer;
  const headers = {
    authorization: `Bearer ${tokens.admin}`,
    'impersonate-user': user,
    'content-type': 'application/apply-patch+yaml',
  };
  const sent = request(`${url}${objectPath(manifest)}?fieldManager=test`, { method: 'PATCH', headers, ca });
  const [response] = await once(sent.end(JSON.stringify(manifest)), 'response');
  const answer = await text(response);
  return response.statusCode < 300 ? '' : answer;
}

describe.each(kinds)('$kind of $apiVersion', ({ apiVersion, kind, namespace, specOf }) => {
  const apply = (user, name, annotations = {}, fields = {}) =>
    applyAs(user, { apiVersion, kind, metadata: { name, namespace, annotations }, spec: specOf(fields) });

  // Policies and roles take effect a moment after they are stored.
  beforeAll(() =>
    eventually(async () => {
      expect(await apply('dev', randomUUID(), { [`${A}approve`]: 'a' })).toContain(refusal);
      expect(await apply('lead', randomUUID(), { [`${A}approve`]: 'a' })).toBe('');
    }),
  );

  test.each(guarded)('only an approver may set %s, on a new object or an existing one', async (name) => {
    const [first, second] = ['first', 'second'].map((value) => ({ [A + name]: value }));
    expect(await apply('dev', name, first)).toContain(refusal);
    expect(await apply('lead', name, first)).toBe('');
    expect(await apply('dev', name, second)).toContain(refusal);
    expect(await apply('lead', name, second)).toBe('');

    // An editor may leave it in the manifest or remove it, but not put it back.
    expect(await apply('dev', name, second, { module: '# changed' })).toBe('');
    expect(await apply('dev', name)).toBe('');
    expect(await apply('dev', name, second)).toContain(refusal);
  });

  test('an editor may create an object and turn approval on, but not off', async () => {
    expect(await apply('dev', 'plain')).toBe('');
    expect(await apply('dev', 'strict', { note: 'fine' }, { requireApproval: 'Always' })).toBe('');
    expect(await apply('dev', 'plain', { [`${A}replace`]: '1:a.b' }, { requireApproval: 'Always' })).toBe('');
    expect(await apply('dev', 'strict', {}, { requireApproval: 'Never' })).toContain(refusal);
    expect(await apply('dev', 'strict')).toContain(refusal);
    expect(await apply('lead', 'strict')).toBe('');
  });
});
