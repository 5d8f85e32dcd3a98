import { ACKNOWLEDGE, APPROVE, FORGET, REPLACE, UNLOCK } from '../api/annotations.ts';
import type { Workspace } from '../api/model.ts';
import type { HoldStatus } from '../api/steering-schema.ts';
import { reasonOf, upToDateMessage } from './predicates.ts';

type Hold = Omit<HoldStatus, 'reason'>;

/** What the Workspace waits for, or asks of a person. */
export function holdOf(workspace: Workspace): Hold {
  const hold = workspace.status?.atProvider?.hold;
  // After a rollback, the provider leaves the field as it was.
  return hold && hold.reason === reasonOf(workspace) ? hold : holdInMessage(upToDateMessage(workspace));
}

/** Release 1.0 of the provider has no such field, and says the same in words. */
export function holdInMessage(message: string): Hold {
  // The last mention counts: addresses come before it.
  const askedFor = (annotation: string): string | undefined =>
    message
      .split(`annotate the Workspace with ${annotation}=`)
      .slice(1)
      .at(-1)
      ?.match(/^\S*[^\s.]/)?.[0];
  const lock = askedFor(UNLOCK);
  const upstream = message.match(/^waiting for Workspace (\S+), which /)?.[1];
  const reverts = message.match(
    /^(?:applying the new inputs .*? changes to|something outside .*? would change) (.*?)\. To apply it/,
  )?.[1];
  const requests = [FORGET, REPLACE].flatMap((annotation) => {
    const refusal = message.match(new RegExp(`${annotation} was ignored: (.*?)\\. Ask again`, 's'))?.[1];
    if (refusal) return { annotation, state: 'Refused', message: refusal };
    return message.includes(`${annotation} waits`) ? { annotation, state: 'Waiting', message } : [];
  });
  return {
    token: askedFor(ACKNOWLEDGE),
    planId: askedFor(APPROVE),
    lock: lock ? { id: lock } : undefined,
    workspaces: upstream ? [upstream] : undefined,
    reverts: reverts ? [reverts] : undefined,
    requests,
  };
}
