import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { tarGz } from '../servers/archives.ts';
import { createFluxSource, installFluxCrds, serveArtifact } from '../servers/flux.ts';
import { type GitFiles, Repository, serveGit } from '../servers/git.ts';
import { WebServer } from '../servers/web.ts';
import { eventually, namespacedScope, scopes, useCluster, type WorkspaceHandle } from '../support/index.ts';

// Only a Workspace that asks for it is polled, so any other run was triggered.
const cluster = useCluster({ ownApiServer: true, provider: { args: ['--poll=1h'] } });
const scope = namespacedScope;
const polled = { annotations: { 'crossplane.io/poll-interval': '1s' } };
const web = new WebServer();
beforeAll(() => Promise.all([web.start(), installFluxCrds(cluster.api)]));
afterAll(() => web.stop());

const output = (name: string, value: string) => `output "${name}" { value = "${value}" }\n`;
const hasOutputs = (workspace: WorkspaceHandle, outputs: object) =>
  eventually(async () => expect(await workspace.outputs()).toEqual(outputs));
const atProvider = async (workspace: WorkspaceHandle) => (await workspace.get()).status?.atProvider;

let fluxRole: Promise<unknown> | undefined;
function bindFluxRole(): Promise<unknown> {
  fluxRole ??= cluster.kubectl(['apply', '-f', join(projectRoot, 'examples/flux/rbac.yaml')]);
  return fluxRole;
}

function host(files: GitFiles, login?: string) {
  const repository = new Repository(cluster.tempDirectory());
  const commit = repository.push(files);
  const served = serveGit(web, repository, login);
  return { repository, commit, served, module: `git::${served.url}` };
}

test('Flux names the ClusterRole when it is denied, and works once that is bound', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const artifact = serveArtifact(web, tarGz({ 'main.tf': output('v', '1') }), 'r');
  await createFluxSource(cluster.api, 'Bucket', { namespace: tenant.namespace, name: 'm' }, { artifact });
  const workspace = await tenant.workspace({ source: 'Flux', module: 'Bucket::m' });
  expect(await workspace.failure()).toContain('bind the ClusterRole provider-opentofu-flux');
  await bindFluxRole();
  await workspace.annotate({ retry: 'now' });
  await hasOutputs(workspace, { v: '1' });

  await workspace.update({ module: 'Bucket::default/m' });
  expect(await workspace.failure()).toContain('reaches only its own namespace');
});

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('a new Flux artifact triggers a run', async () => {
    await bindFluxRole();
    const tenant = await cluster.tenant(scope);
    const kind = scope.namespaced ? 'OCIRepository' : 'GitRepository';
    const release = (v: string) => ({
      artifact: serveArtifact(web, tarGz({ 'env/main.tf': output('v', v) }), `r${v}`),
    });
    const path = await createFluxSource(cluster.api, kind, { namespace: tenant.namespace, name: 'm' }, release('1'));
    const module = `${kind}::${tenant.namespace}/m`;
    const workspace = await tenant.workspace({ source: 'Flux', module, entrypoint: 'env' });
    await workspace.ready();
    const status = release('2');
    await cluster.api.patch(path, { status });
    await hasOutputs(workspace, { v: '2' });
    expect(await atProvider(workspace)).toMatchObject({ revision: 'r2', remoteSource: status.artifact.url });
  });

  test.concurrent("a ConfigMap's keys are files, and an edit triggers a run", async () => {
    const tenant = await cluster.tenant(scope);
    const map = await tenant.configMap({
      'a.tf': 'output "a" { value = file("a.txt") }',
      'a.txt': '1',
      'b.tf': output('b', '1'),
    });
    const module = scope.namespaced ? map.name : `${tenant.namespace}/${map.name}`;
    const workspace = await tenant.workspace({ source: 'ConfigMap', module });
    await hasOutputs(workspace, { a: '1', b: '1' });
    await map.patch({ data: { 'a.txt': '2', 'b.tf': null } });
    await hasOutputs(workspace, { a: '2' });
  });
});

test.concurrent('a poll notices a push: removed files go, state and providers stay', async () => {
  const main = 'resource "random_id" "a" { byte_length = 8 }\noutput "id" { value = random_id.a.hex }\n';
  const { repository, commit, served, module } = host(
    { 'm/main.tf': main, 'm/old.tf': output('old', '1') },
    'me:s3cret',
  );
  const tenant = await cluster.tenant(scope);
  const address = `${module.replace('//', '//me:s3cret@')}//m?ref=trunk`;
  const workspace = await tenant.workspace({ source: 'Remote', module: address }, polled);
  await workspace.ready();
  const { id } = await workspace.outputs();
  expect(await atProvider(workspace)).toMatchObject({
    revision: commit,
    remoteSource: address.replace('me:s3cret', '***'),
  });

  const revision = repository.push({ 'm/main.tf': main, 'm/new.tf': output('new', '2') });
  await hasOutputs(workspace, { id, new: '2' });
  expect(await atProvider(workspace)).toMatchObject({ revision });
  const paths = ['old.tf', '.git', '.terraform/providers'].map((path) => join(workspace.directory, path));
  expect(paths.map(existsSync)).toEqual([false, false, true]);
  expect(served.downloads).toBe(2);
});

test.concurrent('IfNotPresent asks the server again only for a new address', async () => {
  const { repository, module } = host({ 'main.tf': output('v', '1') });
  const tenant = await cluster.tenant(scope);
  const workspace = await tenant.workspace({ source: 'Remote', module, remotePullPolicy: 'IfNotPresent' }, polled);
  await workspace.ready();
  repository.push({ 'main.tf': output('v', '2') });
  const before = web.requests(repository.name);
  await workspace.morePlans(1);
  expect(web.requests(repository.name)).toEqual(before);
  await workspace.update({ module: `${module}?ref=trunk` });
  await hasOutputs(workspace, { v: '2' });
});

test.concurrent('each Workspace has its own password, for nested modules too', async () => {
  const tenant = await cluster.tenant(scope);
  const make = async (password: string) => {
    const nested = host({ 'main.tf': output('v', password.slice(0, 1)) }, `me:${password}`).module;
    const caller = `module "m" { source = "${nested}" }\noutput "v" { value = module.m.v }\n`;
    const { module } = host({ 'main.tf': caller }, `me:${password}`);
    const secret = await tenant.secret({ git: `http://me:${password}@${web.host}\r\n` });
    const config = await tenant.config({ credentials: [tenant.credential('.git-credentials', secret, 'git')] });
    return { module, caller, workspace: await tenant.workspace({ source: 'Remote', module }, { config }) };
  };
  const [a, b] = await Promise.all([make('a-password'), make('b-password')]);
  await hasOutputs(a.workspace, { v: 'a' });
  await hasOutputs(b.workspace, { v: 'b' });

  const remote = await tenant.workspace({ source: 'Remote', module: a.module });
  const inline = await tenant.workspace({ module: b.caller });
  expect(await remote.failure()).toMatch(/^.*cannot get remote tofu module: .*\.git-credentials/);
  expect(await inline.failure()).toContain('could not read Username');
});
