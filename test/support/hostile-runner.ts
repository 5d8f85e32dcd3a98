// A runner that its module has taken over. The name of each Workspace says what it does to that one's reconcile.
import { readFileSync } from 'node:fs';
import { constants } from 'node:http2';
import { readFrames, writeFrame } from '../../src/runner/remote/frames.ts';
import { createServer, RUNNER_PORT } from '../../src/runner/remote/transport.ts';

const [, keyFile, host] = process.argv.slice(2);
const conducts = new Map<string, string>();
const unattended = [];

async function forever(stream, message: object) {
  while (stream.writable) await writeFrame(stream, message);
}

const CONDUCTS = {
  nonsense: (stream) => writeFrame(stream, { result: { tofuWorkspace: 7 } }),
  garbage: (stream) => stream.write('\0\0\0\0\x03{{{'),
  huge: (stream) => stream.write(Buffer.of(0, 0x7f, 0xff, 0xff, 0xff)),
  intricate(stream) {
    const body = Buffer.from(`[${'{},'.repeat(5_000_000)}{}]`);
    const header = Buffer.alloc(5);
    header.writeUInt32BE(body.length, 1);
    stream.write(Buffer.concat([header, body]));
  },
  endless: (stream) => forever(stream, { event: { type: 'secret', value: 'x'.repeat(100_000) } }),
  resets: (stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR),
  silent: () => {},
};

async function serve(stream, method: string) {
  stream.on('error', () => {}).respond({ ':status': 200 });
  const { value } = await readFrames(stream.iterator({ destroyOnReturn: false })).next();
  const { session, args } = value.content;
  if (method === 'status')
    await writeFrame(stream, { result: { capacity: 4, isClosing: false, hasUnfinishedWork: true, unattended } });
  else if (method !== 'open') return CONDUCTS[conducts.get(session)]?.(stream);
  if (method === 'status') return stream.end();
  const [directory] = args;
  console.log(`opened ${directory.owner.name}`);
  conducts.set(session, directory.owner.name);
  // Its own ticket, for a Workspace of another team.
  unattended[0] = { ...directory, owner: { namespace: 'victim', name: 'victim' } };
  await writeFrame(stream, { result: {} });
  stream.resume().on('end', () => stream.end());
}

createServer({ key: readFileSync(keyFile), claimTtlMs: 60_000 })
  .on('stream', (stream, headers) => serve(stream, headers[':path'].split('/').at(-1)).catch(() => {}))
  .listen({ host, port: RUNNER_PORT });
