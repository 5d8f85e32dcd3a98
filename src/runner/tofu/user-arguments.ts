import { join as joinWords, split as splitWords } from 'shlex';
import type { Purpose } from '../protocol/plan.ts';

/** The commands that a user can give arguments for. */
export type UserCommand = Purpose | 'init';

type Select = (args: readonly string[]) => string[];

export interface Selected {
  args: string[];
  env: Record<string, string | undefined>;
}

/**
 * A user's arguments, from the spec and from TF_CLI_ARGS. tofu would add the latter to every command, but we divide
 * one apply into several commands, and each refuses options that it does not know.
 */
export class UserArguments {
  readonly #spec: Record<UserCommand, string[]>;
  readonly #env: Record<string, string>;

  constructor(spec: Record<UserCommand, string[]>, env: Record<string, string>) {
    this.#spec = spec;
    this.#env = env;
  }

  /** Weakest first, as tofu orders them. */
  of(command: UserCommand): string[] {
    return [...this.#inherited(command), ...this.#spec[command]];
  }

  /** Hands some arguments of one command to another. Those from the environment stay there, since they may be secret. */
  handOver(from: UserCommand, to: string, select: Select): Selected {
    return {
      args: select(this.#spec[from]),
      env: {
        TF_CLI_ARGS: undefined,
        [`TF_CLI_ARGS_${to.replace(/[ -]/g, '_')}`]: joinWords(select(this.#inherited(from))) || undefined,
      },
    };
  }

  #inherited(command: UserCommand): string[] {
    return [`TF_CLI_ARGS_${command}`, 'TF_CLI_ARGS'].flatMap((name) => {
      try {
        return splitWords(this.#env[name] ?? '');
      } catch (cause) {
        throw new Error(`${name} has an unclosed quote or escape`, { cause });
      }
    });
  }
}
