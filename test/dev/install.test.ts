import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import { execa } from 'execa';
import { create } from 'tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { type Installation, installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { type Pin, pins } from '../../src/dev/tools/pins.ts';

const program = Buffer.from('#!/bin/sh\necho works\n');

type Answer = Buffer | string | ((response: ServerResponse) => void);

function tempDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'tools-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

function sha256(content: Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}

/** A loopback server that stands in for the makers' hosts, and `pin` with its real paths pointed at it. */
async function serve(realPin: Pin, answers: Record<string, Answer>) {
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const answer = answers[url];
    if (typeof answer === 'function') answer(response);
    else response.writeHead(answer === undefined ? 404 : 200).end(answer);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());

  const local = (url: string) => `http://127.0.0.1:${(server.address() as AddressInfo).port}${new URL(url).pathname}`;
  const pin: Pin = {
    ...realPin,
    release(platform) {
      const release = realPin.release?.(platform);
      return release && { ...release, url: local(release.url), checksumsUrl: local(release.checksumsUrl) };
    },
  };
  const installation: Installation = { directory: tempDirectory(), platform: { os: 'linux', arch: 'arm64' } };
  return {
    requests,
    installation,
    store: join(installation.directory, 'store'),
    path: installedPath(pin, installation),
    install: () => installMissing([pin], installation),
  };
}

function tarGz(path: string): Promise<Buffer> {
  const cwd = tempDirectory();
  mkdirSync(join(cwd, path, '..'), { recursive: true });
  writeFileSync(join(cwd, `${path}ctl`), 'another program');
  writeFileSync(join(cwd, path), program);
  return buffer(create({ cwd, gzip: true }, [`${path}ctl`, path]));
}

/** An uncompressed zip, laid out by the format's byte offsets. */
function zip(files: Record<string, Buffer>): Buffer {
  let body = Buffer.alloc(0);
  let index = Buffer.alloc(0);
  for (const [name, content] of Object.entries(files)) {
    const shared = Buffer.alloc(26);
    shared.writeUInt32LE(crc32(content), 10);
    shared.writeUInt32LE(content.length, 14);
    shared.writeUInt32LE(content.length, 18);
    shared.writeUInt16LE(name.length, 22);
    const location = Buffer.alloc(14);
    location.writeUInt32LE(body.length, 10);
    index = Buffer.concat([index, Buffer.from('PK\x01\x02\0\0'), shared, location, Buffer.from(name)]);
    body = Buffer.concat([body, Buffer.from('PK\x03\x04'), shared, Buffer.from(name), content]);
  }
  const end = Buffer.alloc(22);
  end.write('PK\x05\x06');
  end.writeUInt16LE(Object.keys(files).length, 8);
  end.writeUInt16LE(Object.keys(files).length, 10);
  end.writeUInt32LE(index.length, 12);
  end.writeUInt32LE(body.length, 16);
  return Buffer.concat([body, index, end]);
}

describe("from the makers' releases", () => {
  const kubectl = `/release/v${pins.kubectl.version}/bin/linux/arm64/kubectl`;
  const kubectlSum = `${kubectl}.sha256`;
  const goodKubectl = { [kubectl]: program, [kubectlSum]: sha256(program) };
  const license = Buffer.from('a license');

  test.for([
    {
      pin: pins.formerTofu,
      directory: `/opentofu/opentofu/releases/download/v${pins.formerTofu.version}`,
      file: `tofu_${pins.formerTofu.version}_linux_arm64.zip`,
      sums: `tofu_${pins.formerTofu.version}_SHA256SUMS`,
      pack: () => zip({ LICENSE: license, tofu: program }),
    },
    {
      pin: pins.etcd,
      directory: `/etcd-io/etcd/releases/download/v${pins.etcd.version}`,
      file: `etcd-v${pins.etcd.version}-linux-arm64.tar.gz`,
      sums: 'SHA256SUMS',
      pack: () => tarGz(`etcd-v${pins.etcd.version}-linux-arm64/etcd`),
    },
    {
      pin: pins.random,
      directory: `/terraform-provider-random/${pins.random.version}`,
      file: `terraform-provider-random_${pins.random.version}_linux_arm64.zip`,
      sums: `terraform-provider-random_${pins.random.version}_SHA256SUMS`,
      pack: () => zip({ 'LICENSE.txt': license, [`terraform-provider-random_v${pins.random.version}_x5`]: program }),
    },
  ])('unpacks $file', async ({ pin, directory, file, sums, pack }) => {
    const archive = await pack();
    const { install, path } = await serve(pin, {
      [`${directory}/${file}`]: archive,
      [`${directory}/${sums}`]: `${sha256(license)}  other-${file}\n${sha256(archive)}  ${file}\n`,
    });
    await install();
    expect((await execa(path)).stdout).toBe('works');
  });

  test('installs a bare executable, and asks for nothing the second time', async () => {
    const { install, path, requests } = await serve(pins.kubectl, goodKubectl);
    await install();
    await install();
    expect((await execa(path)).stdout).toBe('works');
    expect(requests).toEqual([kubectlSum, kubectl]);
  });

  test('two installs at once both succeed', async () => {
    const { install, path } = await serve(pins.kubectl, goodKubectl);
    await Promise.all([install(), install()]);
    expect((await execa(path)).stdout).toBe('works');
  });

  const cutShort: Answer = (response) => {
    response.writeHead(200, { 'content-length': program.length }).write('#!', () => response.destroy());
  };

  test.for<{ fault: string; answers: Record<string, Answer>; message: RegExp }>([
    { fault: 'a wrong checksum', answers: { ...goodKubectl, [kubectl]: 'tampered' }, message: /its SHA-256 is/ },
    { fault: 'a truncated download', answers: { ...goodKubectl, [kubectl]: cutShort }, message: /cannot download/ },
    { fault: 'a missing download', answers: { [kubectlSum]: sha256(program) }, message: /kubectl: HTTP 404/ },
    { fault: 'missing checksums', answers: { [kubectl]: program }, message: /sha256: HTTP 404/ },
    { fault: 'a page for checksums', answers: { ...goodKubectl, [kubectlSum]: '<html>' }, message: /no checksum/ },
  ])('$fault is an error that leaves nothing, and the next try works', async ({ answers, message }) => {
    const { install, path, store } = await serve(pins.kubectl, answers);
    await expect(install()).rejects.toThrow(message);
    expect(existsSync(path)).toBe(false);
    expect(readdirSync(store)).toEqual([]);

    Object.assign(answers, goodKubectl);
    await install();
    expect((await execa(path)).stdout).toBe('works');
  });

  test('clears away what a killed install left', async () => {
    const { install, store } = await serve(pins.kubectl, goodKubectl);
    const ended = execa('true');
    await ended;
    const abandoned = join(store, `${ended.pid}-abcdef`);
    mkdirSync(abandoned, { recursive: true });
    writeFileSync(join(abandoned, 'kubectl'), '#!');

    await install();
    expect(existsSync(abandoned)).toBe(false);
  });

  test('says what to do where the makers publish no build', async () => {
    const { install, installation, requests } = await serve(pins.kubeApiserver, {});
    installation.platform = { os: 'darwin', arch: 'arm64' };
    await expect(install()).rejects.toThrow('no build for darwin/arm64. Install micromamba');
    expect(requests).toEqual([]);
  });
});

describe('the installed tools', () => {
  test.for(['tofu', 'oldTofu'] as const)('%s is the pinned version, and finds every pinned provider', async (name) => {
    const tools = await ensureTools();
    const options = { cwd: tempDirectory(), env: { TF_CLI_CONFIG_FILE: tools.cliConfig }, extendEnv: false };
    expect((await execa(tools[name], ['version'], options)).stdout).toContain(`v${pins[name].version}`);

    for (const pin of Object.values(pins).filter(({ kind }) => kind === 'provider')) {
      const module = { terraform: { required_providers: { [pin.name]: { version: pin.version } } } };
      writeFileSync(join(options.cwd, 'main.tf.json'), JSON.stringify(module));
      const { stdout } = await execa(tools[name], ['init', '-upgrade', '-no-color'], options);
      expect(stdout).toContain(`Installed hashicorp/${pin.name} v${pin.version}`);
    }
  });
});
