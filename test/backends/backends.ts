import { text } from 'node:stream/consumers';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { findConda } from '../../src/dev/tools/conda.ts';
import { currentInstallation } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { motoPin } from '../../src/dev/tools/pins.ts';
import { startMoto } from '../servers/moto.ts';
import { startPostgres } from '../servers/postgres.ts';
import { WebServer } from '../servers/web.ts';

export interface Backend {
  /** HCL for a place of its own. It uses the default workspace, since http has no others. */
  configuration(place: string): string;
  /** Whether a lock goes with the process that held it. */
  unlocksByItself?: boolean;
}

const block = (type: string, settings: object): string => {
  const lines = Object.entries(settings).map(([name, value]) => `    ${name} = ${JSON.stringify(value)}\n`);
  return `terraform {\n  backend "${type}" {\n${lines.join('')}  }\n}\n`;
};

export async function startBackends(sandbox: Sandbox): Promise<{ backends: Record<string, Backend>; stop(): void }> {
  const [aws, postgres, web] = await Promise.all([startAws(sandbox), startPostgres(sandbox), startHttp()]);
  const s3 = (place: string, locking: object) => block('s3', { ...aws, key: place, ...locking });
  const http = (address: string) =>
    block('http', {
      address,
      lock_address: address,
      unlock_address: address,
      lock_method: 'PUT',
      unlock_method: 'PATCH',
    });
  const backends = {
    's3 with a lock file': { configuration: (place: string) => s3(place, { use_lockfile: true }) },
    's3 with DynamoDB': { configuration: (place: string) => s3(place, { dynamodb_table: 'locks' }) },
    pg: {
      configuration: (place: string) => block('pg', { conn_str: postgres.connectionString, schema_name: place }),
      unlocksByItself: true,
    },
    http: { configuration: (place: string) => http(`${web.origin}/${place}`) },
  };
  return { backends, stop: () => web.stop() };
}

/** Makes a bucket and a table, and returns the backend's settings. */
async function startAws(sandbox: Sandbox): Promise<object> {
  // Also where the other tools come from their makers' releases, since moto has none.
  const installation = { ...currentInstallation(), conda: findConda() };
  if (!installation.conda) throw new Error('moto needs micromamba, mamba or conda on PATH');
  await installMissing([motoPin], installation);
  const url = await startMoto(sandbox, installedPath(motoPin, installation));
  const send = async (path: string, service: string, request: RequestInit) => {
    // moto tells the services apart by the signature, and checks nothing else of it.
    const authorization = `AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/${service}/aws4_request, SignedHeaders=host, Signature=0`;
    const response = await fetch(url + path, { ...request, headers: { ...request.headers, authorization } });
    if (!response.ok) throw new Error(`moto answered ${response.status}: ${await response.text()}`);
  };
  await send('/states', 's3', { method: 'PUT' });
  await send('/', 'dynamodb', {
    method: 'POST',
    headers: { 'x-amz-target': 'DynamoDB_20120810.CreateTable', 'content-type': 'application/x-amz-json-1.0' },
    body: JSON.stringify({
      TableName: 'locks',
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: [{ AttributeName: 'LockID', KeyType: 'HASH' }],
      AttributeDefinitions: [{ AttributeName: 'LockID', AttributeType: 'S' }],
    }),
  });
  return {
    bucket: 'states',
    region: 'us-east-1',
    access_key: 'test',
    secret_key: 'test',
    endpoints: { s3: url, dynamodb: url, sts: url, iam: url },
    use_path_style: true,
    skip_credentials_validation: true,
    skip_requesting_account_id: true,
    skip_metadata_api_check: true,
  };
}

/** The protocol of the http backend, which has no server of its own makers. */
async function startHttp(): Promise<WebServer> {
  const [states, locks] = [new Map<string, string>(), new Map<string, string>()];
  const web = await new WebServer().start();
  web.route('/', async (request, response) => {
    const [{ pathname: place, searchParams }, body] = [new URL(request.url, web.origin), await text(request)];
    const lock = locks.get(place);
    const isHeldBy = (id: string) => !lock || JSON.parse(lock).ID === id;
    if (request.method === 'GET') return response.writeHead(states.has(place) ? 200 : 404).end(states.get(place));
    const isAllowed = {
      PUT: !lock,
      PATCH: isHeldBy(JSON.parse(body || '{}').ID),
      POST: isHeldBy(searchParams.get('ID')),
    }[request.method];
    if (!isAllowed) return response.writeHead(423).end(lock);
    if (request.method === 'PATCH') locks.delete(place);
    else (request.method === 'PUT' ? locks : states).set(place, body);
    response.end();
  });
  return web;
}
