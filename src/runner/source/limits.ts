export interface Limits {
  /** For asking a server whether a module has changed. */
  checkMs: number;
  downloadMs: number;
  /** Of everything that one download puts on disk, packed and unpacked. */
  bytes: number;
  files: number;
}

export const LIMITS: Limits = { checkMs: 60_000, downloadMs: 600_000, bytes: 2 * 1024 ** 3, files: 200_000 };

export function tooLarge({ bytes }: Limits): Error {
  return new Error(`the download is larger than the limit of ${bytes / 1024 ** 2} MiB`);
}

export function tooManyFiles({ files }: Limits): Error {
  return new Error(`the download has more than the limit of ${files} files`);
}
