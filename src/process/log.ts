import { destination, type Logger, pino } from 'pino';
import type { Flags } from './flags.ts';

export async function createLogger({ debug, logEncoding }: Pick<Flags, 'debug' | 'logEncoding'>): Promise<Logger> {
  const options = {
    level: debug ? 'debug' : 'info',
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  // Written at once, so that the last lines before a kill are not lost.
  if (logEncoding === 'json') return pino(options, destination({ sync: true }));
  const { build } = await import('pino-pretty');
  return pino(options, build({ sync: true, singleLine: true, translateTime: false }));
}
