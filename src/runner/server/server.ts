import type { ServerHttp2Stream } from 'node:http2';
import type { Logger } from 'pino';
import { messageOf } from '../../common/errors.ts';
import type { StopSignals } from '../protocol/client.ts';
import type { Runner } from '../protocol/runner.ts';
import { PROTOCOL_VERSION, type RunnerStatus, type TicketedDirectory } from '../remote/messages.ts';
import { hangUp } from '../remote/transport.ts';
import { HostedSession } from './hosted-session.ts';
import { type Handlers, Incoming } from './incoming.ts';

const MAX_UNATTENDED_LISTED = 100;

interface ServerOptions {
  runner: Runner;
  capacity: number;
  shutdown: StopSignals;
  log: Logger;
}

/** A directory that a controller has opened here. */
interface Directory {
  name: TicketedDirectory;
  /** Whether a controller has it now. */
  isAttended: boolean;
  /** Stays after its controller has gone, until an execution in it has been acknowledged. */
  session: HostedSession | undefined;
  hasUnsavedState: boolean;
}

interface OpenSession {
  session: HostedSession;
  calls: Map<Incoming, Promise<void>>;
}

/** Serves a runner to the controllers that have its key. */
export class RunnerServer {
  readonly #options: ServerOptions;
  readonly #directories = new Map<string, Directory>();
  readonly #sessions = new Map<string | undefined, OpenSession>();
  #idleSince = performance.now();
  #calledAt = performance.now();
  #isRetired = false;

  constructor(options: ServerOptions) {
    this.#options = options;
  }

  /** Whether the process could end now without anything being cut short or lost. */
  get isIdle(): boolean {
    return ![...this.#directories.values()].some((each) => each.isAttended || isUnfinished(each));
  }

  /** For how long no controller has called. One that knows of this Pod asks for its status every few seconds. */
  get forgottenMs(): number {
    return performance.now() - this.#calledAt;
  }

  async serve(stream: ServerHttp2Stream, path: string): Promise<void> {
    this.#calledAt = performance.now();
    const call = await Incoming.accept(stream, this.#options.shutdown.plans);
    if (!call) return hangUp(stream);
    const [, version, method = ''] = path.split('/');
    if (version !== `v${PROTOCOL_VERSION}`) await call.answer(() => Promise.reject(unknownVersion(version)));
    else if (method === 'open') await this.#attend(call);
    else if (call.request.session) await this.#answerInSession(call, method);
    else await call.answer(this.#handlers[method]);
    call.end();
  }

  get #handlers(): Handlers {
    const { runner } = this.#options;
    return {
      status: () => this.#status(),
      retire: (idleMs: number) => {
        this.#isRetired ||= this.isIdle && performance.now() - this.#idleSince >= idleMs;
        return this.#isRetired;
      },
      listDirectories: () => [...this.#directories.keys()],
      removeDirectory: async (uid: string) => {
        const directory = this.#directories.get(uid);
        if (!directory || directory.isAttended || isUnfinished(directory)) return;
        this.#directories.delete(uid);
        await runner.removeDirectory(uid);
      },
      pruneCaches: () => runner.pruneCaches(),
    };
  }

  get #isClosing(): boolean {
    return this.#isRetired || this.#options.shutdown.plans.aborted;
  }

  #status(): RunnerStatus {
    const unfinished = [...this.#directories.values()].filter(isUnfinished);
    return {
      capacity: this.#options.capacity,
      isClosing: this.#isClosing,
      hasUnfinishedWork: unfinished.length > 0,
      unattended: unfinished
        .flatMap(({ isAttended, name }) => (isAttended ? [] : name))
        .slice(0, MAX_UNATTENDED_LISTED),
    };
  }

  /** A session lasts as long as the call that opens it, so it ends with its controller's connection. */
  async #attend(call: Incoming): Promise<void> {
    const [name] = call.request.args as [TicketedDirectory];
    const known = this.#directories.get(name.uid);
    if (this.#isClosing && !(known && isUnfinished(known))) return call.refuse();
    if (known?.isAttended) return call.answer(() => undefined);
    const directory = known ?? { name, isAttended: true, session: undefined, hasUnsavedState: false };
    directory.isAttended = true;
    this.#directories.set(name.uid, directory);
    try {
      await call.answer(() => this.#open(directory, call.request.session));
      const open = this.#sessions.get(call.request.session);
      if (open) await this.#leave(directory, open, await call.ended);
    } finally {
      directory.isAttended = false;
      this.#idleSince = performance.now();
    }
  }

  async #open(directory: Directory, id: string | undefined): Promise<object | undefined> {
    const { runner, shutdown } = this.#options;
    const local = !directory.session && (await runner.open(directory.name));
    if (local) directory.session = new HostedSession(local, shutdown.applies);
    if (!directory.session) return undefined;
    this.#sessions.set(id, { session: directory.session, calls: new Map() });
    return { detached: directory.session.handOver() };
  }

  async #leave(directory: Directory, open: OpenSession, isInGoodOrder: boolean): Promise<void> {
    const { runner, log } = this.#options;
    const { session, calls } = open;
    const { uid, owner } = directory.name;
    for (const [id, each] of this.#sessions) if (each === open) this.#sessions.delete(id);
    for (const call of calls.keys()) call.refuse();
    await Promise.all(calls.values());
    // A controller that is cut off after it has acknowledged may not have ended the claim, and needs the result again.
    if (session.hasRun && !(session.isAcknowledged && isInGoodOrder))
      return log.info({ ...owner, uid }, 'keeping a run until a provider attaches to it');
    await session.close().catch((error: unknown) => log.warn({ uid, problem: messageOf(error) }, 'cannot clean up'));
    // Looking costs a checksum of the state, which only an execution changes.
    if (session.hasRun || directory.hasUnsavedState)
      directory.hasUnsavedState = await runner.inspectDirectory(uid).then(
        (status) => status?.hasUnsavedState ?? false,
        () => true,
      );
    directory.session = undefined;
  }

  async #answerInSession(call: Incoming, method: string): Promise<void> {
    const open = this.#sessions.get(call.request.session);
    if (!open) return call.refuse();
    const answering = call.answer(open.session.handlersFor(call)[method]);
    open.calls.set(call, answering);
    await answering.finally(() => open.calls.delete(call));
  }
}

function isUnfinished({ session, hasUnsavedState }: Directory): boolean {
  return hasUnsavedState || (session?.hasRun ?? false);
}

function unknownVersion(version: string | undefined): Error {
  return new Error(`it speaks protocol v${PROTOCOL_VERSION}, not ${version}; give it the image of the provider`);
}
