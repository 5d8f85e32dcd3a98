// Loaded into the controller. On SIGUSR2 it writes the longest delay of its event loop since the last such signal.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';

const RESOLUTION_MS = 20;
const delays = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
delays.enable();
process.on('SIGUSR2', () => {
  writeFileSync(join(process.env.HOME, 'longest-delay'), String(delays.max / 1e6 - RESOLUTION_MS));
  delays.reset();
});
