/** Writes that a crash or a power cut cannot leave half done. */

import fs from 'node:fs';
import path from 'node:path';

export const PARTIAL = '.partial-';

/** Of a file or a folder. */
export function flush(file: string): void {
  const descriptor = fs.openSync(file, 'r');
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

export function replaceFile(file: string, text: string): void {
  const partial = path.join(path.dirname(file), `${PARTIAL}${process.pid}-${path.basename(file)}`);
  try {
    fs.writeFileSync(partial, text, { flush: true });
    fs.renameSync(partial, file);
  } finally {
    fs.rmSync(partial, { force: true });
  }
}

/** What a killed writer left in `folder`. */
export function sweep(folder: string): void {
  for (const name of fs.existsSync(folder) ? fs.readdirSync(folder) : [])
    if (name.includes(PARTIAL)) fs.rmSync(path.join(folder, name), { recursive: true });
}
