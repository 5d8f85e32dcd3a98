import type { Diagnostic } from './diagnostics.ts';

interface ResourceAction {
  resource: { addr: string };
  action?: string;
}

/** One line of tofu's -json output, as far as we read it. */
export interface Message {
  '@level': string;
  '@message': string;
  '@timestamp'?: string;
  type?: string;
  diagnostic?: Diagnostic;
  change?: ResourceAction & { reason?: string; previous_resource?: { addr: string }; importing?: { id?: string } };
  hook?: ResourceAction & { id_value?: string };
  changes?: { add: number; change: number; remove: number; forget?: number };
  outputs?: Record<string, { action?: string }>;
}

/** Remote backends and wrappers print plain text among the JSON. */
export function parseMessage(line: string): Message {
  if (line.startsWith('{"@level"')) {
    try {
      return JSON.parse(line) as Message;
    } catch {
      // Cut short by a kill.
    }
  }
  return { '@level': 'info', '@message': line };
}

/** The line as a person would read it, less the resource's ID, which can be the secret itself. */
export function readableText({ '@message': text, diagnostic, hook }: Message): string {
  if (diagnostic?.detail) return `${text}: ${diagnostic.detail}`;
  return (hook?.id_value ? text.replaceAll(`=${hook.id_value}`, '=***') : text).trim();
}
