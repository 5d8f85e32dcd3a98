import { afterAll, beforeAll, test } from 'vitest';
import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';
import { startPostgres } from '../servers/postgres.ts';
import { compareSeries } from './compare.ts';

const { cliConfig } = await ensureTools(['kubernetes', 'helm', 'postgresql']);
const cluster = new ControlPlane();
beforeAll(() => cluster.start({ crds: () => false }));
afterAll(() => cluster.stop());

const kubectl = async (...args: string[]) => {
  const { exitCode, stderr } = await cluster.kubectl(args);
  if (exitCode !== 0) throw new Error(stderr);
};

test('kubernetes, with an alias, a manifest, a data source, an import and a move', () => {
  const providers = `provider "kubernetes" {}
provider "kubernetes" {
  alias              = "labelled"
  ignore_annotations = ["ignored"]
}
`;
  const module = (step: number) => `${providers}
resource "kubernetes_config_map_v1" "${step === 1 ? 'old' : 'new'}" {
  metadata { name = "settings" }
  data = { step = "${step}" }
}
resource "kubernetes_secret_v1" "secret" {
  provider = kubernetes.labelled
  metadata { name = "secret-${step}" }
  data = { password = "step ${step}" }
}
resource "kubernetes_manifest" "account" {
  manifest = {
    apiVersion = "v1"
    kind       = "ServiceAccount"
    metadata   = { name = "compared", namespace = "default", labels = { step = "${step}" } }
  }
}
data "kubernetes_namespace_v1" "default" {
  metadata { name = "default" }
}
output "namespace" { value = data.kubernetes_namespace_v1.default.id }
`;
  const additions = `moved {
  from = kubernetes_config_map_v1.old
  to   = kubernetes_config_map_v1.new
}
import {
  to = kubernetes_config_map_v1.found
  id = "default/found"
}
resource "kubernetes_config_map_v1" "found" {
  metadata { name = "found" }
}`;
  return compareSeries({
    cliConfig,
    env: { KUBE_CONFIG_PATH: cluster.kubeconfig },
    steps: [module(1), module(2) + additions],
    drift: async () => {
      await kubectl('--namespace=default', 'create', 'configmap', 'found');
      await kubectl('--namespace=default', 'label', 'configmap', 'settings', 'from=outside');
    },
    generated: [/("(?:uid|resource_version)":")[^"]+/g],
  });
});

test('helm, with a release that is installed, upgraded and removed', () => {
  const module = (step: number) => `terraform {
  required_providers {
    helm = { version = "${pins.helm.version}" }
  }
}
resource "helm_release" "release" {
  name          = "compared"
  chart         = "./chart"
  set           = [{ name = "step", value = "${step}" }]
  set_sensitive = [{ name = "password", value = "secret ${step}" }]
}`;
  return compareSeries({
    cliConfig,
    env: { KUBE_CONFIG_PATH: cluster.kubeconfig },
    steps: [module(1), module(2)],
    prepare: (module) => {
      module.write('chart/Chart.yaml', 'apiVersion: v2\nname: chart\nversion: 1.0.0\n');
      const manifest = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: chart}\ndata: {step: "{{ .Values.step }}"}\n';
      module.write('chart/templates/settings.yaml', manifest);
    },
    generated: [/("(?:first|last)_deployed":)\d+/g],
  });
});

test('postgresql, with a role that is changed from outside', async () => {
  const server = await startPostgres(cluster.sandbox);
  const module = (step: number) => `provider "postgresql" {
  host     = "${server.host}"
  port     = ${server.port}
  username = "${server.user}"
  password = "${server.password}"
  sslmode  = "disable"
}
resource "postgresql_role" "owner" {
  name     = "owner"
  login    = true
  password = "secret ${step}"
}
resource "postgresql_database" "shop" {
  name  = "shop"
  owner = postgresql_role.owner.name
}
resource "postgresql_schema" "schema" {
  count    = ${step}
  name     = "schema_\${count.index}"
  database = postgresql_database.shop.name
}`;
  const drift = () => server.sql('alter role owner connection limit 3');
  await compareSeries({ cliConfig, steps: [module(1), module(2)], drift, generated: [] });
});
