import { LosslessNumber } from 'lossless-json';
import { parseAllDocuments, type Tags } from 'yaml';
import type { Json } from '../common/json.ts';

/** The value of each document, with whole numbers exact. In version 1.1, which kubectl reads, `no` is false. */
export function parseYaml(text: string, source: string, version: '1.1' | '1.2'): Json[] {
  return parseAllDocuments(text, { version, intAsBigInt: true, customTags: withoutTimes }).map((document) => {
    const [error] = document.errors;
    // The lines after the first quote the file, which may have a Secret in it.
    if (error) throw new Error(`${source} is not valid YAML: ${error.message.replace(/:?\n.*/s, '')}`);
    return document.toJS({ reviver: (_, each) => (typeof each === 'bigint' ? exactly(each) : each) });
  });
}

function withoutTimes(tags: Tags): Tags {
  return tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith('timestamp') || tag.format === 'TIME'));
}

function exactly(integer: bigint): Json {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : new LosslessNumber(String(integer));
}
