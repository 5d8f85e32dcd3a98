import { once } from 'node:events';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { createServer, dial, hangUp, RUNNER_PORT } from '../../src/runner/remote/transport.ts';
import { eventually } from '../support/index.ts';
import { loopbackAddress } from '../support/kubelet.ts';
import { FaultyRelay } from '../support/relay.ts';

// A provider dials a runner again only when its connection has closed, so one that is of no more use must close.

const MORE_THAN_THE_KERNEL_BUFFERS = 32 * 2 ** 20;

/** Both ends of a connection that has a call open and carries nothing any more, and a later one that works. */
async function silencedConnection(onTestFinished) {
  const link = { key: Buffer.alloc(32, 1), claimTtlMs: 6000 };
  const [listensAt, address] = [loopbackAddress(), loopbackAddress()];
  const [server, network] = [createServer(link), new FaultyRelay(RUNNER_PORT, listensAt)];
  onTestFinished(() => {
    network.close();
    server.close();
  });
  await once(server.listen(RUNNER_PORT, listensAt), 'listening');
  await network.listen(address, RUNNER_PORT);

  const called = once(server, 'stream');
  const call = (await dial(address, link)).request({ ':method': 'POST', ':path': '/' });
  const [answer] = await called;
  answer.respond();
  const [provider, runner] = [call, answer].map((stream) => {
    const end = { stream: stream.on('error', () => {}), session: stream.session, isClosed: false };
    end.session.once('close', () => Object.assign(end, { isClosed: true }));
    return end;
  });
  for (const { session } of [provider, runner]) {
    session.setLocalWindowSize(MORE_THAN_THE_KERNEL_BUFFERS);
    await new Promise((resolve) => session.settings({ initialWindowSize: MORE_THAN_THE_KERNEL_BUFFERS }, resolve));
  }
  network.silence();
  const another = await dial(address, link);
  return { provider, runner, another };
}

test.for([
  ['provider', 'gets no answer'],
  ['provider', 'hangs up'],
  ['runner', 'gets no answer'],
])('the connection closes when the %s %s in a write that never ends', async ([side, how], { onTestFinished }) => {
  const { [side]: end, another } = await silencedConnection(onTestFinished);
  end.stream.write(Buffer.alloc(MORE_THAN_THE_KERNEL_BUFFERS));
  if (how === 'hangs up') setImmediate(() => hangUp(end.session));
  await eventually(() => expect(end.isClosed).toBe(true));
  await expect(promisify(another.ping).call(another)).resolves.toBeTypeOf('number');
});

test('the connection closes when it was ending in good order and the runner never ends its side', async ({
  onTestFinished,
}) => {
  const { provider } = await silencedConnection(onTestFinished);
  provider.stream.destroy();
  provider.session.close();
  await eventually(() => expect(provider.isClosed).toBe(true));
});
