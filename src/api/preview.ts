import { parseDuration } from '../common/duration.ts';
import { PREVIEW_TTL } from './annotations.ts';
import type { ConfigRef } from './common.ts';
import type { Workspace } from './model.ts';

export function isPreview({ spec }: Workspace): boolean {
  return spec.forProvider.previewOf !== undefined;
}

/** Undefined for a preview that stays until someone deletes it, and for any other Workspace. */
export function expiryOf(workspace: Workspace): number | undefined {
  const { annotations, creationTimestamp } = workspace.metadata;
  const ttlMs = parseDuration(annotations?.[PREVIEW_TTL]?.trim() ?? '');
  return isPreview(workspace) && ttlMs ? Date.parse(creationTimestamp) + ttlMs : undefined;
}

/** Reads `[<kind>/]<name>`. */
export function parseConfigRef(text: string): ConfigRef {
  const [, kind, name = ''] = text.trim().match(/^(?:([^/]+)\/)?(.*)$/s) ?? [];
  return { ...(kind && { kind }), name };
}

export function formatConfigRef({ kind, name }: ConfigRef): string {
  return kind ? `${kind}/${name}` : name;
}
