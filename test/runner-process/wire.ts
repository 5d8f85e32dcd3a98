import { isLosslessNumber } from 'lossless-json';
import { parseExact, stringifyExact } from '../../src/common/json.ts';

/** JSON text. It refuses whatever JSON would change, so a value that is not plain data fails the test that sends it. */
export function encode(message: unknown, idOfSignal?: (signal: AbortSignal) => number): string {
  const plain = (value) => {
    if (value === undefined) return { $undefined: true };
    if (value instanceof AbortSignal) return { $signal: idOfSignal(value) };
    if (Buffer.isBuffer(value)) return { $bytes: value.toString('base64') };
    if (Array.isArray(value)) return value.map(plain);
    if (
      value === null ||
      isLosslessNumber(value) ||
      Number.isFinite(value) ||
      ['string', 'boolean'].includes(typeof value)
    )
      return value;
    if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) throw new Error(`not plain data: ${value}`);
    return Object.fromEntries(
      Object.entries(value).flatMap(([key, each]) => (each === undefined ? [] : [[key, plain(each)]])),
    );
  };
  return stringifyExact(plain(message));
}

export function decode(text: string, signalOf?: (id: number) => AbortSignal) {
  const revived = (value) => {
    if (Array.isArray(value)) return value.map(revived);
    if (typeof value !== 'object' || value === null || isLosslessNumber(value)) return value;
    if (value.$undefined) return undefined;
    if ('$signal' in value) return signalOf(value.$signal);
    if ('$bytes' in value) return Buffer.from(value.$bytes, 'base64');
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, revived(each)]));
  };
  return revived(parseExact(text));
}
