import { createHash, type Hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { hasCode } from '../../common/errors.ts';
import { namesIn } from '../system/files.ts';
import { moduleDirectories } from '../tofu/configuration.ts';

/** Override files too, which `CONFIGURATION_FILE` leaves out in part. */
const READ_BY_TOFU = /^[^.].*\.(tf|tofu)(\.json)?$/;
/** No resource type has a longer name. */
const MAX_WORD_LENGTH = 256;

/** Of the files of a module and of those that it calls. */
export interface ModuleText {
  /** The resource types that they use are among these. */
  words: Set<string>;
  hash: string;
}

export async function readModuleText(directory: string, dataDirectory: string): Promise<ModuleText> {
  const [words, hash] = [new Set<string>(), createHash('sha256')];
  for (const module of new Set((await moduleDirectories(directory, dataDirectory)).values())) {
    for (const name of (await namesIn(module)).filter((each) => READ_BY_TOFU.test(each)).sort()) {
      await addWords(words, readInto(hash, join(module, name))).catch((error: unknown) => {
        if (!hasCode(error, 'EISDIR')) throw error;
      });
    }
  }
  return { words, hash: hash.digest('hex') };
}

async function* readInto(hash: Hash, path: string): AsyncGenerator<string> {
  for await (const chunk of createReadStream(path, 'latin1')) {
    hash.update(chunk);
    yield chunk;
  }
}

export async function addWords(words: Set<string>, text: AsyncIterable<string> | Iterable<string>): Promise<void> {
  let last = '';
  for await (const chunk of text) {
    const found = (last + chunk).split(/[^\w-]+/);
    last = found.pop()?.slice(-MAX_WORD_LENGTH) ?? '';
    for (const word of found) if (word.length < MAX_WORD_LENGTH) words.add(word);
  }
  words.add(last);
}
