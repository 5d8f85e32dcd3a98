import { parse, stringify } from 'lossless-json';
import type { Workspace } from '../../api/model.ts';
import type { Secret } from '../../kube/resources.ts';
import { type ApiClient, objectPath } from '../cluster/api-client.ts';
import { isReady, listWorkspaces, titleOf } from './workspaces.ts';

/** Follows the Workspaces of both scopes, and prints what has changed since the last look. */
export class Reporter {
  #lastChange = Date.now();
  readonly #api: ApiClient;
  readonly #printed = new Map<string, string>();

  constructor(api: ApiClient) {
    this.#api = api;
  }

  /** How long nothing has changed. */
  get quietMs(): number {
    return Date.now() - this.#lastChange;
  }

  async look(): Promise<Workspace[]> {
    const workspaces = await listWorkspaces(this.#api);
    for (const workspace of workspaces) {
      const { uid, deletionTimestamp } = workspace.metadata;
      for (const { type, status, reason, message } of workspace.status?.conditions ?? []) {
        const condition = `${type}=${status} ${reason}${message ? `: ${message}` : ''}`;
        this.#printIfNew(`${uid} ${type}`, `${titleOf(workspace)}: ${condition}`);
      }
      if (isReady(workspace) && !deletionTimestamp) await this.#printResults(workspace);
    }
    return workspaces;
  }

  async #printResults(workspace: Workspace): Promise<void> {
    const { metadata, spec } = workspace;
    const reference = spec.writeConnectionSecretToRef;
    const secretPath =
      reference && objectPath({ apiVersion: 'v1', kind: 'Secret', metadata: { ...metadata, ...reference } });
    // The user may delete it at any moment.
    const text = await this.#api.text('GET', objectPath(workspace)).catch(() => undefined);
    if (!text) return;
    const secret = secretPath ? await this.#api.find<Secret>(secretPath) : undefined;
    const outputs = (parse(text) as Workspace).status?.atProvider?.outputs ?? {};
    const lines = [`\n${titleOf(workspace)} is Ready.`, '  Outputs:'];
    for (const [name, value] of Object.entries(outputs)) lines.push(`    ${name} = ${stringify(value)}`);
    if (secret) lines.push(`  Connection Secret ${secret.metadata.name}:`);
    for (const [key, encoded] of Object.entries(secret?.data ?? {})) {
      const value = Buffer.from(encoded, 'base64');
      lines.push(`    ${key}: ${Object.hasOwn(outputs, key) ? value : `(sensitive, ${value.length} bytes)`}`);
    }
    this.#printIfNew(`${workspace.metadata.uid} results`, `${lines.join('\n')}\n`);
  }

  #printIfNew(subject: string, text: string): void {
    if (this.#printed.get(subject) === text) return;
    this.#printed.set(subject, text);
    this.#lastChange = Date.now();
    console.log(text);
  }
}
