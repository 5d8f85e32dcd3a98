import { createHash } from 'node:crypto';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { type Files, zip } from './archives.ts';
import { isListening } from './listening.ts';

export interface OciRegistry {
  /** Plain HTTP on 127.0.0.1. tofu wants TLS, so put a WebServer in front. */
  port: number;
  /** Publishes a module package, and returns the digest of its manifest. */
  push(repository: string, tag: string, files: Files): Promise<string>;
}

/** Starts crane's in-memory registry. It ends with the sandbox. */
export async function startOciRegistry(sandbox: Sandbox): Promise<OciRegistry> {
  const { crane } = await ensureTools(['crane']);
  const { first: port } = await reservePorts();
  await sandbox.start(crane, ['registry', 'serve', `--address=127.0.0.1:${port}`]).waitUntilUp(() => isListening(port));

  const upload = async (method: string, path: (digest: string) => string, mediaType: string, body: Buffer) => {
    const digest = `sha256:${createHash('sha256').update(body).digest('hex')}`;
    const headers = { 'content-type': mediaType };
    const response = await fetch(`http://127.0.0.1:${port}/v2/${path(digest)}`, { method, headers, body });
    if (!response.ok) throw new Error(`the registry answered ${response.status}: ${await response.text()}`);
    return { mediaType, digest, size: body.length };
  };
  const push = async (repository: string, tag: string, files: Files) => {
    const blob = (digest: string) => `${repository}/blobs/uploads/?digest=${digest}`;
    const mediaType = 'application/vnd.oci.image.manifest.v1+json';
    const manifest = JSON.stringify({
      schemaVersion: 2,
      mediaType,
      artifactType: 'application/vnd.opentofu.modulepkg',
      config: await upload('POST', blob, 'application/vnd.oci.empty.v1+json', Buffer.from('{}')),
      layers: [await upload('POST', blob, 'archive/zip', zip(files))],
    });
    return (await upload('PUT', () => `${repository}/manifests/${tag}`, mediaType, Buffer.from(manifest))).digest;
  };
  return { port, push };
}
