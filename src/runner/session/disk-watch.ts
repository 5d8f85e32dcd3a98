import { Interruption } from '../../common/interruption.ts';
import { matchesDiagnostic } from '../tofu/diagnostics.ts';
import type { Workdir } from '../workdir/workdir.ts';

/** A run is stopped while tofu can still write its state. */
const MIN_FREE_BYTES = 1024 * 1024;
const DISK_FULL = 'the disk of the work root (XP_TF_DIR) has less than 1 MiB free';

export async function requireFreeSpace(workdir: Workdir): Promise<void> {
  if ((await workdir.freeBytes()) < MIN_FREE_BYTES) throw new Error(DISK_FULL);
}

/** Watches the disk under a run. tofu's output goes to that disk too, so a full one leaves gaps in it. */
export class DiskWatch {
  readonly #workdir: Workdir;
  readonly #run: AbortController;
  readonly #onGaps: () => void;

  constructor(workdir: Workdir, run: AbortController, onGaps: () => void) {
    this.#workdir = workdir;
    this.#run = run;
    this.#onGaps = onGaps;
  }

  /** The run's `failure` may tell of a moment that no look has caught. */
  async look(failure?: unknown): Promise<void> {
    const free = await this.#workdir.freeBytes().catch(() => Number.POSITIVE_INFINITY);
    if (free < MIN_FREE_BYTES) this.#run.abort(new Interruption('limit', DISK_FULL));
    if (free === 0 || matchesDiagnostic(failure, /no space left on device|disk quota exceeded|gave no reason/i))
      this.#onGaps();
  }
}
