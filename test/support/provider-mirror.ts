import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { execa } from 'execa';
import { ZipFile } from 'yazl';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';

/** A provider network mirror on loopback. Unlike a filesystem mirror, it makes tofu really download and unpack. */
export async function serveProviderMirror(directory: string) {
  const tools = await ensureTools(['random', 'oldRandom']);
  const archives = new Map<string, Buffer>();
  for (const pin of ['random', 'oldRandom'] as const) {
    const zip = new ZipFile();
    zip.addFile(tools[pin], basename(tools[pin]), { compress: false });
    zip.end();
    archives.set(pins[pin].version, await buffer(zip.outputStream));
  }
  const [key, cert, cliConfig] = ['key.pem', 'cert.pem', 'tofurc'].map((name) => join(directory, name));
  const subject = ['-subj', '/CN=mirror', '-addext', 'subjectAltName=IP:127.0.0.1'];
  await execa('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject]);

  const platform = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const downloads: string[] = [];
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ url = '' }, response) => {
    const [, version, extension] = basename(url).match(/(.*)\.(\w+)$/) ?? [];
    if (extension === 'zip') downloads.push(version);
    const versions = Object.fromEntries([...archives.keys()].map((each) => [each, {}]));
    const index = version === 'index' ? { versions } : { archives: { [platform]: { url: `${version}.zip` } } };
    response.writeHead(200, { 'content-type': `application/${extension}` });
    response.end(extension === 'zip' ? archives.get(version) : JSON.stringify(index));
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  writeFileSync(cliConfig, `provider_installation {\n  network_mirror {\n    url = "${url}"\n  }\n}\n`);
  return { downloads, env: { TF_CLI_CONFIG_FILE: cliConfig, SSL_CERT_FILE: cert }, close: () => void server.close() };
}
