import { type Launch, Plugin } from './plugin.ts';
import { EMPTY_MESSAGE, SCHEMA_METHODS } from './protocol.ts';
import type { Schema } from './schemas.ts';

/**
 * The processes of one provider in one command. Calls that need no configuration share a process, and the next
 * configuration gets that one for itself. So there is one process for each configuration, and seldom another.
 */
export class PluginPool {
  readonly #launch: Launch;
  readonly #schema: Pick<Schema, 'isOptional'>;
  readonly #started: Promise<Plugin>[] = [];
  #shared: { plugin: Promise<Plugin>; calls: number } | undefined;

  constructor(launch: Launch, schema: Pick<Schema, 'isOptional'>) {
    this.#launch = launch;
    this.#schema = schema;
  }

  /** Makes a call on a process that has never been configured. */
  async share<T>(call: (plugin: Plugin) => Promise<T>): Promise<T> {
    this.#shared ??= { plugin: this.#start(), calls: 0 };
    const shared = this.#shared;
    shared.calls++;
    try {
      return await call(await shared.plugin);
    } finally {
      shared.calls--;
    }
  }

  /** A process to configure, which nobody else is given. */
  take(): Promise<Plugin> {
    const shared = this.#shared;
    if (!shared || shared.calls > 0) return this.#start();
    this.#shared = undefined;
    return shared.plugin;
  }

  async stop(): Promise<void> {
    await Promise.allSettled(this.#started.map(async (plugin) => (await plugin).stop()));
  }

  #start(): Promise<Plugin> {
    const starting = Plugin.start(this.#launch).then(async (plugin) => {
      // Such a provider sets itself up while it answers.
      if (!this.#schema.isOptional)
        for await (const _ of plugin.call(SCHEMA_METHODS[plugin.protocol].schema, EMPTY_MESSAGE));
      return plugin;
    });
    this.#started.push(starting);
    return starting;
  }
}
