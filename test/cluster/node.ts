// The first process of the one-node cluster. When it ends, the kernel ends all others and drops their mounts.
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import { FaultyRelay } from '../support/relay.ts';
import { IMAGES } from './images.ts';
import { API_SERVICE_IP, BRIDGE, NODE_IP, POD_RANGE, secludeFiles, secludeNetwork } from './seclude.ts';

const { home, cgroups, archive, programs } = JSON.parse(process.argv[2]);
// Whoever started us has gone.
process.stdin.on('end', () => process.exit()).resume();
secludeFiles(home, cgroups);
secludeNetwork();

const cluster = new ControlPlane();
await cluster.start();
const { api, apiServer, kubeconfig, sandbox } = cluster;
await new FaultyRelay(Number(new URL(apiServer.url).port)).listen(API_SERVICE_IP, 443);

function start(name: string, program: string, args: string[]) {
  const onLine = (line: string) => appendFileSync(join(home, `${name}.log`), `${line}\n`);
  return sandbox.start(program, args, { name, env: { PATH: process.env.PATH }, onLine });
}

function write(name: string, content: string | object): string {
  writeFileSync(join(home, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(home, name);
}

mkdirSync(join(home, 'cni'));
const ipam = {
  type: 'host-local',
  ranges: [[{ subnet: POD_RANGE, gateway: NODE_IP }]],
  routes: [{ dst: `${API_SERVICE_IP}/32` }],
};
write('cni/pods.conflist', {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [{ type: 'bridge', bridge: BRIDGE, isGateway: true, ipam }],
});
const unused = ['aufs', 'btrfs', 'devmapper', 'zfs'].map((name) => `io.containerd.snapshotter.v1.${name}`);
const containerdConfig = `version = 2
disabled_plugins = ${JSON.stringify([...unused, 'io.containerd.internal.v1.opt'])}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGES.pause}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "${home}/cni" }
`;
const containerd = start('containerd', 'containerd', ['--config', write('containerd.toml', containerdConfig)]);
await containerd.waitUntilUp(() => existsSync('/run/containerd/containerd.sock'));
await execa('ctr', ['--namespace=k8s.io', 'images', 'import', archive]);

const common = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
const volumePluginDir = '/var/lib/kubelet/volume-plugins';
start('scheduler', programs.scheduler, common);
start('controller-manager', programs.kubeControllerManager, [
  ...common,
  `--root-ca-file=${write('ca.crt', apiServer.ca)}`,
  `--service-account-private-key-file=${sandbox.path('service-accounts.key')}`,
  `--flex-volume-plugin-dir=${volumePluginDir}`,
]);
const signals = [
  'memory.available',
  'nodefs.available',
  'nodefs.inodesFree',
  'imagefs.available',
  'imagefs.inodesFree',
];
const kubeletConfig = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  enableServer: false,
  cgroupDriver: 'cgroupfs',
  failCgroupV1: false,
  failSwapOn: false,
  protectKernelDefaults: true,
  makeIPTablesUtilChains: false,
  hairpinMode: 'none',
  resolvConf: '',
  volumePluginDir,
  // Neither can be raised without CAP_SYS_RESOURCE.
  oomScoreAdj: 0,
  maxOpenFiles: Number(readFileSync('/proc/self/limits', 'utf8').match(/open files +\d+ +(\d+)/)[1]),
  // The machine's disk and memory are not the node's to manage, and an image that is removed cannot be pulled again.
  evictionHard: Object.fromEntries(signals.map((signal) => [signal, '0%'])),
  imageGCHighThresholdPercent: 100,
};
const kubelet = start('kubelet', programs.kubelet, [
  `--config=${write('kubelet.json', kubeletConfig)}`,
  `--kubeconfig=${kubeconfig}`,
  `--node-ip=${NODE_IP}`,
]);
await kubelet.waitUntilUp(() => api.find('/api/v1/nodes/node'));
await poll('the node to take Pods', async () => !(await api.get('/api/v1/nodes/node')).spec.taints);
console.log(JSON.stringify({ url: apiServer.url, ca: apiServer.ca, token: apiServer.tokens.admin }));
