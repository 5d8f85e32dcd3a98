import type { Client } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import type { Workspace } from '../api/model.ts';
import { messageOf } from '../common/errors.ts';
import { stringifyExact } from '../common/json.ts';
import { externalName } from './annotations.ts';

export interface ChangeLogEntry {
  workspace: Workspace;
  operation: keyof typeof OPERATION_TYPES;
  error: string | undefined;
  /** Goes into `additional_details`. */
  audit: Record<string, string | boolean | undefined>;
  mask: (text: string) => string;
}

const METHOD = '/changelogs.proto.v1alpha1.ChangeLogService/SendChangeLog';
const OPERATION_TYPES = { create: 1, update: 2, delete: 3 };
const DEADLINE_MS = 10_000;

/** Sends Crossplane change log entries to a sidecar. A failure is only logged, and nobody waits for one. */
export class ChangeLog {
  readonly #options: { socketPath: string; provider: string; log: Logger };
  readonly #pending = new Set<Promise<void>>();
  #client: Client | undefined;

  constructor(options: { socketPath: string; provider: string; log: Logger }) {
    this.#options = options;
  }

  send(change: ChangeLogEntry): void {
    const sending = this.#send(change)
      .catch((error: unknown) =>
        this.#options.log.warn({ problem: messageOf(error) }, 'cannot send a change log entry'),
      )
      .finally(() => this.#pending.delete(sending));
    this.#pending.add(sending);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#pending);
  }

  async #send(change: ChangeLogEntry): Promise<void> {
    // Loaded on first use: most installations have no change logs.
    const { Client, credentials, Metadata } = await import('@grpc/grpc-js');
    const request = await encodeRequest(change, this.#options.provider);
    const options = { 'grpc.enable_channelz': 0, 'grpc.max_reconnect_backoff_ms': 2000 };
    this.#client ??= new Client(`unix:${this.#options.socketPath}`, credentials.createInsecure(), options);
    const asIs = (bytes: Buffer): Buffer => bytes;
    await new Promise<void>((resolve, reject) => {
      const [metadata, call] = [new Metadata({ waitForReady: true }), { deadline: Date.now() + DEADLINE_MS }];
      this.#client?.makeUnaryRequest(METHOD, asIs, asIs, request, metadata, call, (error) =>
        error ? reject(error) : resolve(),
      );
    });
  }
}

/** A SendChangeLogRequest. The numbers are the fields of ChangeLogEntry. */
async function encodeRequest(
  { workspace, operation, error, audit, mask }: ChangeLogEntry,
  provider: string,
): Promise<Buffer> {
  const { fromJson, toBinary } = await import('@bufbuild/protobuf');
  const { BinaryWriter, WireType } = await import('@bufbuild/protobuf/wire');
  const { StructSchema, TimestampSchema, timestampNow } = await import('@bufbuild/protobuf/wkt');
  const writer = new BinaryWriter();
  const field = (number: number) => writer.tag(number, WireType.LengthDelimited);
  field(1).fork();
  field(1).bytes(toBinary(TimestampSchema, timestampNow()));
  field(2).string(provider);
  field(3).string(workspace.apiVersion);
  field(4).string(workspace.kind);
  field(5).string(workspace.metadata.name);
  field(6).string(externalName(workspace));
  writer.tag(7, WireType.Varint).int32(OPERATION_TYPES[operation]);
  const snapshot = JSON.parse(stringifyExact(withoutLiterals(workspace)), (_, value) =>
    typeof value === 'string' ? mask(value) : value,
  );
  field(8).bytes(toBinary(StructSchema, fromJson(StructSchema, snapshot)));
  if (error) field(9).string(mask(error));
  for (const [key, value] of Object.entries(audit).filter(([, value]) => value !== undefined)) {
    field(10).fork();
    field(1).string(key);
    field(2).string(String(value)).join();
  }
  return Buffer.from(writer.join().finish());
}

/** People put secrets straight into `env` and -backend-config, and kubectl keeps a copy of the whole spec in an annotation. */
function withoutLiterals({ metadata, spec, ...rest }: Workspace): object {
  const annotations = { ...metadata.annotations, 'kubectl.kubernetes.io/last-applied-configuration': undefined };
  const env = spec.forProvider.env?.map((variable) => ({ ...variable, value: variable.value && '***' }));
  const initArgs = spec.forProvider.initArgs?.map((arg) => arg.replace(/^((?:--?backend-config=)?\w+=).*/s, '$1***'));
  return {
    ...rest,
    metadata: { ...metadata, annotations, managedFields: undefined },
    spec: { ...spec, forProvider: { ...spec.forProvider, env, initArgs } },
  };
}
