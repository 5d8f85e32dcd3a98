import { describe, expect, test } from 'vitest';
import { exampleFiles, readExample } from '../examples/manifests.ts';
import { decodeSecret, poll } from '../support/index.ts';
import { echo, Ledger } from '../support/modules.ts';
import { useInstallation } from './installation.ts';
import { providerObject, runOurs } from './provider-pod.ts';
import {
  COMPOSITE_API,
  type Composite,
  composedWorkspace,
  createComposite,
  isApplied,
  WORKSPACE_API,
} from './tofu-workspace.ts';

const installation = useInstallation();
const { cluster } = installation;
// The garbage collector notices a new kind only every 30 s.
const collected = { timeoutMs: 120_000 };

async function ourCrds(): Promise<string[]> {
  const { stdout } = await cluster.kubectl(['get', 'crds', '--output=name']);
  return stdout.match(/[a-z]+\.opentofu\..+/g) ?? [];
}

describe('the package manager', () => {
  test('accepts the Provider package, and holds the Workspace CRDs back', async () => {
    await installation.apply('install/runtime-config.yaml', 'install/provider.yaml');
    const provider = await providerObject(installation);
    const name = (await provider.until(({ status }) => status?.currentRevision)).status?.currentRevision ?? '';
    const revision = await installation.handle('pkg.crossplane.io/v1', 'ProviderRevision', name);
    await revision.untilCondition('RevisionHealthy', 'True');

    const states = await cluster.kubectl(['get', 'managedresourcedefinitions', '-ojsonpath={.items[*].spec.state}']);
    expect(states.stdout).toBe('Inactive Inactive Inactive');
    expect(await ourCrds()).toEqual(Array(5).fill(expect.stringMatching(/providerconfig/)));
  });

  test('makes the Workspace CRDs once they are activated', async () => {
    await installation.apply('install/activation.yaml');
    await installation.served(WORKSPACE_API, 'Workspace');
    await installation.served('opentofu.upbound.io/v1beta1', 'Workspace');
    expect(await ourCrds()).toHaveLength(8);
  });

  test('accepts the Configuration package', async () => {
    await installation.apply('configuration-package.yaml', 'default-config.yaml');
    const configuration = await installation.handle(
      'pkg.crossplane.io/v1',
      'Configuration',
      'configuration-tofu-workspace',
    );
    await configuration.untilCondition('Healthy', 'True');
    await installation.served(COMPOSITE_API, 'TofuWorkspace');
  });

  test('the API server accepts every Crossplane object and composite in the examples', async () => {
    const manifests = exampleFiles()
      .filter((file) => !file.startsWith('render/'))
      .flatMap((file) => readExample(file))
      .filter(({ apiVersion }) => /^(\w+\.crossplane\.io|platform\.example\.org)\//.test(apiVersion));
    const input = manifests.map((manifest) => JSON.stringify(manifest)).join('\n');
    const { stdout } = await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', '-f-'], { input });
    expect(stdout.split('\n')).toHaveLength(manifests.length);
  });
});

describe('a TofuWorkspace', () => {
  test('becomes Ready with its outputs, and hands over the Secret', async () => {
    await runOurs(installation);
    await installation.apply('composite/database.yaml');
    const database = await installation.handle<Composite>(COMPOSITE_API, 'TofuWorkspace', 'database', 'default');
    const { status } = await database.until(isApplied);

    expect(status).toMatchObject({ upToDate: 'NoChanges', connectionSecretName: 'database-connection' });
    expect(status?.outputs).toEqual({ host: 'payments.db.example.org', size_gb: 20 });
    const { password } = decodeSecret(await cluster.api.get('/api/v1/namespaces/default/secrets/database-connection'));
    expect(password).toHaveLength(24);
    const published = JSON.stringify([await database.get(), await database.events()]);
    expect(published).not.toContain(JSON.stringify(password).slice(1, -1));
    expect(published).not.toContain(Buffer.from(password ?? '').toString('base64'));

    const workspace = await composedWorkspace(installation, database);
    expect((await workspace.get()).metadata.annotations).toMatchObject({
      'crossplane.io/external-name': 'default.database',
    });
    await expect(database.patch({ spec: { externalName: 'other' } })).rejects.toThrow('selects the state');

    await installation.apply('composite/usage.yaml');
    for (const protectedObject of [database, workspace]) {
      await protectedObject.until(({ metadata }) => metadata.labels?.['crossplane.io/in-use']);
      await expect(protectedObject.delete()).rejects.toThrow('Holds production data');
    }
    await cluster.kubectl(['delete', 'usages.protection.crossplane.io', '--all']);
    await database.delete();
    await workspace.gone(collected);
  });

  test('keeps text as text', async () => {
    await runOurs(installation);
    const texts = {
      template: '{{ fail "evaluated" }} ${not.a.reference} %{ if }',
      quotes: `"double" 'single' \`back\` \\n <&>`,
      lines: '  indented\n---\nkind: Secret\r\n\ttab\n\n',
      unicode: 'Grüße 日本語 🙂 \u00a0 \u2028 \u001b',
      word: 'no',
      octal: '0123',
      empty: '',
    };
    const module = `${echo(...Object.keys(texts))}# {{ .observed }} é
variable "big" { type = number }
output "big" { value = var.big }
output "literal" { value = "{{ \${1 + 1} }} $\${x}" }`;
    const big = '123456789012345678901234567890';
    const composite = await createComposite(installation, 'text', { module, vars: { ...texts, big } });
    const { status } = await composite.until(isApplied);
    const workspace = await composedWorkspace(installation, composite);

    expect((await workspace.get()).spec.forProvider.module).toBe(module);
    expect(status?.outputs).toMatchObject({ ...texts, literal: '{{ 2 }} ${x}' });
    expect(await workspace.connectionSecret()).toMatchObject({ ...texts, big });
    await composite.delete();
    await workspace.gone(collected);
  });

  test('shows a failed update, and drops the message and a now sensitive output after the fix', async () => {
    await runOurs(installation);
    const composite = await createComposite(installation, 'failing', { module: 'output "token" { value = "abcdef" }' });
    await composite.until(isApplied);

    await composite.patch({ spec: { module: 'output "token" { value = var.undeclared }' } });
    const failed = await composite.until((object) => {
      expect(isApplied(object)).toBe(false);
      return object.status?.message;
    });
    expect(failed.status).toMatchObject({ upToDate: 'ReconcileError', message: expect.stringContaining('undeclared') });

    await composite.patch({ spec: { module: 'output "token" {\n value = "abcdef"\n sensitive = true\n}' } });
    const { status } = await composite.until(isApplied);
    expect(status).not.toHaveProperty('message');
    expect(JSON.stringify(status)).not.toContain('abcdef');
    const workspace = await composedWorkspace(installation, composite);
    await composite.delete();
    await workspace.gone(collected);
  });

  test('shows a plan that needs approval, and passes the approval on', async () => {
    await runOurs(installation);
    const ledger = new Ledger(cluster.tempDirectory());
    const spec = { module: ledger.resource('a'), requireApproval: 'Always' };
    const composite = await createComposite(installation, 'approved', spec);
    const held = await composite.until(({ status }) => status?.upToDate === 'AwaitingApproval');
    expect(ledger.entries).toEqual([]);

    await composite.annotate({ 'opentofu.upbound.io/approve': held.status?.plan?.id ?? '' });
    expect((await composite.until(isApplied)).status).not.toHaveProperty('plan');
    expect(ledger.entries).toEqual(['+a']);
  });

  test('leaves its resources when it asks for orphaning', async () => {
    await runOurs(installation);
    const ledger = new Ledger(cluster.tempDirectory());
    const composite = await createComposite(installation, 'orphan', { module: ledger.resource('a') });
    await composite.until(isApplied);
    await composite.patch({ spec: { deletionPolicy: 'Orphan' } });
    await composite.until(isApplied);
    const workspace = await composedWorkspace(installation, composite);
    await composite.delete();
    await workspace.gone(collected);
    expect(ledger.entries).toEqual(['+a']);
  });

  test.each([
    ['on', []],
    ['off', ['--enable-realtime-compositions=false', '--poll-interval=5s']],
  ])('creates, updates and destroys with realtime compositions %s', async (realtime, flags) => {
    await installation.crossplane.startCore(...flags);
    await runOurs(installation);
    const ledger = new Ledger(cluster.tempDirectory());
    const spec = { module: ledger.resource('a') + echo('size'), vars: { size: 'small' } };
    const composite = await createComposite(installation, `realtime-${realtime}`, spec);
    expect((await composite.until(isApplied, { timeoutMs: 120_000 })).status?.outputs).toEqual({ size: 'small' });
    await composite.patch({ spec: { vars: { size: 'large' } } });
    expect((await composite.until(isApplied)).status?.outputs).toEqual({ size: 'large' });

    const workspace = await composedWorkspace(installation, composite);
    await composite.delete();
    await workspace.gone(collected);
    expect(ledger.entries).toEqual(['+a', '-a']);
    const secret = `/api/v1/namespaces/default/secrets/${composite.name}-connection`;
    await poll('the Secret to be collected', async () => !(await cluster.api.find(secret)));
  });
});

test("the provider did all that under the RBAC manager's role alone, and was refused nothing", async () => {
  const { status } = await (await providerObject(installation)).get();
  const bindings = await cluster.api.list<{ roleRef: { name: string }; subjects?: { name: string }[] }>(
    '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings',
  );
  const ours = bindings.filter(({ subjects }) => subjects?.some(({ name }) => name.endsWith('provider-opentofu')));
  expect(ours.map(({ roleRef }) => roleRef.name)).toEqual([`crossplane:provider:${status?.currentRevision}:system`]);

  const requests = cluster.providerRequests();
  expect(requests.length).toBeGreaterThan(0);
  expect(requests.filter(({ status }) => status === 403)).toEqual([]);
});
