import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { InputError, messageOf } from '../types/errors';

export function resolvePath(given: string, base = '.'): string {
  return path.resolve(base, given.replace(/^~(?=\/|$)/, os.homedir()));
}

/** A UTF-8 file's text, without a byte-order mark. */
export function readText(file: string, maxBytes = 2 ** 28): string {
  try {
    const { size } = fs.statSync(file);
    if (size > maxBytes) throw new Error(`it has ${size} bytes, and the limit is ${maxBytes}`);
    return new TextDecoder('utf-8', { fatal: true }).decode(fs.readFileSync(file));
  } catch (cause) {
    throw new InputError(`Cannot read ${file} as UTF-8 text: ${messageOf(cause)}.`, { cause });
  }
}

export function readJson(file: string): unknown {
  const text = readText(file);
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new InputError(`${file} is not valid JSON: ${messageOf(cause)}.`, { cause });
  }
}
