import { Cron } from 'croner';
import type { ApplyWindow } from '../../api/steering-schema.ts';
import { parseDuration } from '../../common/duration.ts';
import { messageOf } from '../../common/errors.ts';

/** When an apply may next start: `now` if a window is open, or if there are none. */
export function nextOpening(windows: ApplyWindow[] | undefined, now: number): number {
  const openings = (windows ?? []).map(({ schedule, duration, timeZone = 'UTC' }, index) => {
    try {
      // Measured in real time, so a window keeps its length when the clocks change.
      const opening = openingAfter(schedule, timeZone, now - (parseDuration(duration) ?? 0));
      return Math.max(opening, now);
    } catch (cause) {
      throw new Error(`applyWindows[${index}] ("${schedule}" in ${timeZone}): ${messageOf(cause)}`, { cause });
    }
  });
  return openings.length > 0 ? Math.min(...openings) : now;
}

function openingAfter(schedule: string, timezone: string, after: number): number {
  const pattern = schedule.trim();
  // croner would take anything with a colon for a single date.
  if (pattern.includes(':')) throw new Error('it is not a cron expression');
  new Intl.DateTimeFormat('en', { timeZone: timezone }).format();
  const cron = new Cron(pattern, { timezone });
  let opening = cron.nextRun(new Date(after));
  // In the hour that repeats when the clocks go back, the first answer can lie in the past.
  for (let step = 0; opening && opening.getTime() <= after && step < 3600; step++) opening = cron.nextRun(opening);
  if (!opening) throw new Error('it never opens');
  return opening.getTime();
}
