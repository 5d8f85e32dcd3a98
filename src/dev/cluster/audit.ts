import { readFileSync } from 'node:fs';
import { providerUser } from './provider-identity.ts';

/** One request made with the provider's identity, by the provider or by a `kubernetes` backend. */
export interface AuditedRequest {
  verb: string;
  uri: string;
  status: number;
  userAgent: string;
  time: Date;
  resource?: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

interface AuditEvent {
  stage: string;
  verb: string;
  requestURI: string;
  userAgent?: string;
  requestReceivedTimestamp: string;
  responseStatus?: { code: number };
  objectRef?: Pick<AuditedRequest, 'resource' | 'subresource' | 'namespace' | 'name'>;
}

export const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', users: [providerUser] }],
};

export function isWrite({ verb }: AuditedRequest): boolean {
  return !['get', 'list', 'watch'].includes(verb);
}

export function readAuditLog(path: string): AuditedRequest[] {
  // The last line is empty, or still being written.
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line): AuditEvent => JSON.parse(line))
    .filter((event) => !isEndOfWatch(event))
    .map((event) => ({
      ...event.objectRef,
      verb: event.verb,
      uri: event.requestURI,
      status: event.responseStatus?.code ?? 0,
      userAgent: event.userAgent ?? '',
      time: new Date(event.requestReceivedTimestamp),
    }));
}

/** A watch is logged when it starts and again when it ends. */
function isEndOfWatch({ verb, stage }: AuditEvent): boolean {
  return verb === 'watch' && stage === 'ResponseComplete';
}
