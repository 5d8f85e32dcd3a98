import { expect, test } from 'vitest';
import { parseFlags } from '../../src/process/flags.ts';
import { satisfies } from '../../src/runner/tofu/versions.ts';

const P = 'CROSSPLANE_OPENTOFU_PROVIDER_';

test.each([
  [
    [],
    {},
    {
      debug: false,
      poll: 600_000,
      pollJitter: 60_000,
      timeout: 1_200_000,
      leaderElection: false,
      enableManagementPolicies: true,
    },
  ],
  [
    [],
    {},
    {
      gcInterval: 3_600_000,
      metricsBindAddress: { port: 8080 },
      healthProbeBindAddress: { port: 8081 },
      planOnly: false,
    },
  ],
  [
    ['-dl', '-s', '2h', '--poll=1m30s', '--poll-state-metric', '1d'],
    {},
    { debug: true, leaderElection: true, sync: 7_200_000, poll: 90_000 },
  ],
  [
    ['--no-enable-management-policies', '--no-enable-secret-cache'],
    {},
    { enableManagementPolicies: false, enableSecretCache: false },
  ],
  [['--debug=true', '--enable-management-policies=false'], {}, { debug: true, enableManagementPolicies: false }],
  [
    ['--gc-interval=0', '--metrics-bind-address=0', '--log-encoding=console'],
    {},
    { gcInterval: 0, metricsBindAddress: false, logEncoding: 'console' },
  ],
  [['--health-probe-bind-address=[::1]:9'], {}, { healthProbeBindAddress: { host: '::1', port: 9 } }],
  [
    [],
    { [`${P}MAX_RECONCILE_RATE`]: '10\n', [`${P}DEBUG`]: '1', [`${P}POLL`]: '' },
    { maxReconcileRate: 10, debug: true, poll: 600_000 },
  ],
  [
    [],
    { LEADER_ELECTION: 'true', ENABLE_MANAGEMENT_POLICIES: 'false' },
    { leaderElection: true, enableManagementPolicies: false },
  ],
  [
    ['--no-debug', '--timeout=1h'],
    { [`${P}DEBUG`]: 'true', [`${P}TIMEOUT`]: '2h' },
    { debug: false, timeout: 3_600_000 },
  ],
])('%j with %j', (args, env, expected) => expect(parseFlags(args, env, '1')).toMatchObject(expected));

test.each([
  ['1.10', ['1.10.0', '1.10.8']],
  ['v1.9.1', ['1.9.1']],
  ['= 1.10', ['1.10.0']],
  ['>= 1.10.0, < 1.11.0', ['1.10.0', '1.10.8']],
  ['~> 1.10', ['1.10.0', '1.10.8', '1.11.5']],
  ['~> 1.10.1', ['1.10.8']],
  ['>1.9.1,!=1.10.8,<=1.11.5', ['1.10.0', '1.11.5']],
])('tofuVersion %j takes %j', (constraint, fitting) => {
  expect(['1.9.1', '1.10.0', '1.10.8', '1.11.5', '2.0.0'].filter((version) => satisfies(version, constraint))).toEqual(
    fitting,
  );
});

test("the flags of the original's v0 are accepted", () => {
  const args = [
    '--namespace=crossplane-system',
    '--enable-external-secret-stores',
    '--ess-tls-cert-dir',
    '/tls',
    '--poll=1s',
  ];
  expect(parseFlags(args, {}, '1').poll).toBe(1000);
});

test.each(['latest', '>= 9,', '1.2.3.4'])('tofuVersion %j is refused', (constraint) => {
  expect(() => satisfies('1.9.1', constraint)).toThrow('is not a version or a constraint');
});
