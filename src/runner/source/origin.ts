import type { Limits } from './limits.ts';

/** One check or download. It may outlive the request that began it. */
export interface Job {
  /** Private, empty at first, and removed afterwards. */
  directory: string;
  signal: AbortSignal;
  limits: Limits;
}

export interface Download {
  /** Inside the job's directory. */
  directory: string;
  /** Must determine the files. Without it, their digest is used. */
  revision?: string | undefined;
}

/** A package of files somewhere, together with the means to get it. */
export interface Origin {
  /** Covers the place and every credential that a download can use. Only equal keys share trees. */
  key: string;
  /** What is wanted from that place, such as a branch, where the key leaves it out. */
  selector?: string;
  /** A version that cannot change, so that once we have it there is nothing to check. */
  pin?: string | undefined;
  /** Text that changes whenever the files do. Undefined if only a download can tell. */
  check?: ((job: Job) => Promise<string | undefined>) | undefined;
  download(job: Job): Promise<Download>;
}
