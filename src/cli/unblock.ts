import { ACKNOWLEDGE, UNLOCK } from '../api/annotations.ts';
import { adviceLines, advise } from './advice.ts';
import type { ConsentOptions } from './approve.ts';
import { holdOf } from './hold.ts';
import { upToDateMessage } from './predicates.ts';
import { conclude, send } from './request.ts';
import type { Target } from './target.ts';

// Giving the provider a value that it has asked for.

interface Release {
  annotation: string;
  value: string | undefined;
  verb: string;
  noun: string;
  absence: string;
  question: string;
}

export function unlock(target: Target, id: string | undefined, options: ConsentOptions): Promise<void> {
  const question = 'If that run is still going, two will write the state at once. Release its lock?';
  const release = {
    annotation: UNLOCK,
    value: holdOf(target.workspace).lock?.id,
    verb: 'unlock',
    noun: 'lock',
    absence: 'waits for no lock',
    question,
  };
  return answer(target, release, id, options);
}

export function acknowledge(target: Target, token: string | undefined, options: ConsentOptions): Promise<void> {
  const [absence, question] = ['has nothing to acknowledge', 'Go on as things are now?'];
  const release = {
    annotation: ACKNOWLEDGE,
    value: holdOf(target.workspace).token,
    verb: 'acknowledge',
    noun: 'token',
    absence,
    question,
  };
  return answer(target, release, token, options);
}

/** Naming the value shows that the person has read the message, so it stands in for a yes. */
async function answer(
  target: Target,
  { annotation, value, verb, noun, absence, question }: Release,
  given: string | undefined,
  options: ConsentOptions,
): Promise<void> {
  const { terminal, workspace, key } = target;
  if (!value) throw new Error(`Workspace ${key} ${absence}; see ${target.command('status')}`);
  if (given !== undefined && given !== value)
    throw new Error(`"${given}" is not the ${noun} that the provider reports now; see ${target.command('status')}`);
  if (given === undefined) {
    terminal.print([...adviceLines({ ...advise(target), detail: upToDateMessage(workspace), steps: [] }), '']);
    if (!options.yes && !terminal.canAsk)
      throw new Error(`there is no terminal to ask on. To go ahead: ${target.command(verb, value)}`);
    if (!options.yes) await terminal.confirm(question);
  }
  const request = { annotations: { [annotation]: value }, confirmation: `Asked to ${verb} ${value} in ${key}.` };
  conclude(target, await send(target, request, options));
}
