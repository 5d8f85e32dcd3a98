import { text } from 'node:stream/consumers';
import type { WebServer } from './web.ts';

/** What the next remote run says. `plan` is absent if the token may not read the JSON plan. */
export interface RemoteRun {
  log: string;
  hasChanges: boolean;
  isErrored?: boolean;
  plan?: object;
}

/** A workspace of the service behind the `cloud` and `remote` backends. */
export class RemoteWorkspace {
  state: string | undefined;
  isLocked = false;
  run: RemoteRun = { log: '', hasChanges: false };
  readonly executionMode: 'local' | 'remote';

  constructor(executionMode: 'local' | 'remote') {
    this.executionMode = executionMode;
  }
}

/** tofu never connects to it, since the CLI configuration says where its services are. */
export const HOSTNAME = '127.0.0.1:1';

/**
 * As much of that service's API as tofu needs in order to keep state there and to plan there. It runs nothing itself.
 * Returns the CLI configuration that leads tofu to it. Each of a workspace's objects has its name as its ID.
 */
export function serveTfe(web: WebServer, workspaces: Map<string, RemoteWorkspace>): string {
  web.route('/', async (request, response) => {
    const body = await text(request);
    const url = new URL(request.url, web.origin);
    const name = `${url.pathname} ${url.search} ${body}`.match(/\bws-[a-z\d]+/)?.[0];
    const route = `${request.method} ${url.pathname.replace('/api/v2/', '').replace(new RegExp(`(run-)?${name}`), 'ID')}`;
    const [status, answer = ''] = answerTo(route, { name, workspace: workspaces.get(name), body, url });
    const headers = { 'TFP-API-Version': '2.6', 'TFP-AppName': 'Terraform Cloud' };
    response.writeHead(status, headers).end(typeof answer === 'string' ? answer : JSON.stringify(answer));
  });
  const services = ['tfe.v2', 'tfe.v2.1', 'tfe.v2.2'].map((id) => `"${id}" = "${web.origin}/api/v2/"\n`).join('');
  return `host "${HOSTNAME}" {\n services = {\n${services}}\n}\ncredentials "${HOSTNAME}" {\n token = "the-test-token"\n}\n`;
}

type Answer = [status: number, body?: string | { data?: unknown }];

function answerTo(route: string, { name, workspace, body, url }): Answer {
  const one = (type: string, attributes: object, relationships = {}): Answer => [
    200,
    { data: { type, id: type === 'runs' ? `run-${name}` : (name ?? 'id'), attributes, relationships } },
  ];
  const none: Answer = [200, { data: [], meta: { pagination: { 'current-page': 1, 'total-pages': 1 } } }];
  if (route === 'GET ping') return [204];
  if (route.endsWith('/entitlement-set')) return one('entitlement-sets', { operations: true });
  if (!workspace) return [404];

  const { executionMode, isLocked, run } = workspace;
  const permissions = { 'can-queue-run': true, 'can-queue-apply': true, 'can-update': true };
  const attributes = {
    name,
    locked: isLocked,
    operations: executionMode === 'remote',
    'execution-mode': executionMode,
    'terraform-version': 'latest',
    permissions,
  };
  const [planStatus, runStatus] = run.isErrored
    ? ['errored', 'errored']
    : ['finished', run.hasChanges ? 'planned_and_saved' : 'planned_and_finished'];
  const related = (type: string) => ({ data: { type, id: name } });
  const plan = one('plans', {
    status: planStatus,
    'has-changes': run.hasChanges,
    'log-read-url': `${url.origin}/log/${name}`,
  });
  switch (route) {
    case 'GET organizations/team/workspaces/ID':
    case 'GET workspaces/ID':
      return one('workspaces', attributes);
    case 'POST workspaces/ID/actions/lock':
      if (isLocked) return [409];
      workspace.isLocked = true;
      return one('workspaces', attributes);
    case 'POST workspaces/ID/actions/unlock':
    case 'POST workspaces/ID/actions/force-unlock':
      workspace.isLocked = false;
      return one('workspaces', attributes);
    case 'GET workspaces/ID/current-state-version':
      return workspace.state
        ? one('state-versions', { 'hosted-state-download-url': `${url.origin}/state/${name}` })
        : [404];
    case 'GET /state/ID':
      return [200, workspace.state];
    case 'POST workspaces/ID/state-versions': {
      const { state } = JSON.parse(body).data.attributes;
      if (!state) return [400, { errors: [{ title: 'param is missing or the value is empty: state' }] }];
      workspace.state = Buffer.from(state, 'base64').toString();
      return one('state-versions', {});
    }
    case 'POST workspaces/ID/configuration-versions':
    case 'GET configuration-versions/ID':
      return one('configuration-versions', { status: 'uploaded', 'upload-url': `${url.origin}/upload/${name}` });
    case 'PUT /upload/ID':
      return [200];
    case 'POST runs':
    case 'GET runs/ID': {
      const facts = { status: runStatus, 'has-changes': run.hasChanges, actions: {}, permissions: {} };
      const [, document] = one('runs', facts, { plan: related('plans'), workspace: related('workspaces') });
      return [200, { ...document, included: [plan[1].data] }];
    }
    case 'GET runs/ID/run-events':
    case 'GET runs/ID/task-stages':
      return none;
    case 'GET plans/ID':
      return plan;
    case 'GET /log/ID': {
      const offset = Number(url.searchParams.get('offset'));
      return [200, Buffer.from(`\x02${run.log}\n\x03`).subarray(offset).toString()];
    }
    case 'GET plans/ID/json-output':
      return run.plan ? [200, run.plan] : [404];
    default:
      return [404];
  }
}
