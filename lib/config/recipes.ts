import fs from 'node:fs';
import path from 'node:path';
import { packageRoot } from '../native/addon';

export interface Recipe {
  name: string;
  /** The file's first comment. */
  summary: string;
  file: string;
}

export function recipes(): Recipe[] {
  const folder = path.join(packageRoot, 'recipes');
  const entries = fs.readdirSync(folder).filter((entry) => entry.endsWith('.yaml'));
  return entries.map((entry) => {
    const file = path.join(folder, entry);
    const summary = /^# (.*)/.exec(fs.readFileSync(file, 'utf8'))?.[1] ?? '';
    return { name: path.parse(entry).name, summary, file };
  });
}
