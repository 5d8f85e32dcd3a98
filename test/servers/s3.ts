import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { isListening } from './listening.ts';

export interface S3Server {
  /** Plain HTTP on 127.0.0.1. */
  port: number;
  keyId: string;
  secret: string;
  /** `path` is `bucket/key`. */
  put(path: string, content: Buffer | string): void;
}

/** Starts rclone's S3 server, which checks signatures. It ends with the sandbox. */
export async function startS3(sandbox: Sandbox): Promise<S3Server> {
  const { rclone } = await ensureTools(['rclone']);
  const directory = sandbox.makeDirectory('s3');
  const { first: port } = await reservePorts();
  const [keyId, secret] = ['TESTKEYID', 'the-test-secret'];
  const options = [`--addr=127.0.0.1:${port}`, `--auth-key=${keyId},${secret}`, '--dir-cache-time=0'];
  const env = { HOME: sandbox.makeDirectory('home'), AWS_EC2_METADATA_DISABLED: 'true' };
  await sandbox.start(rclone, ['serve', 's3', ...options, directory], { env }).waitUntilUp(() => isListening(port));
  const put = (path: string, content: Buffer | string) => {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  };
  return { port, keyId, secret, put };
}
