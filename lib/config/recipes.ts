import fs from 'node:fs';
import path from 'node:path';
import { packageRoot } from '../native/addon';

export interface Recipe {
  name: string;
  /** The file's first comment. */
  summary: string;
  /** What it reached and how long that took, from the comment that begins "Result:". Absent if it has never been run. */
  result?: string;
  file: string;
}

export function recipes(): Recipe[] {
  const folder = path.join(packageRoot, 'recipes');
  const entries = fs.readdirSync(folder).filter((entry) => entry.endsWith('.yaml'));
  return entries.map((entry) => {
    const file = path.join(folder, entry);
    const text = fs.readFileSync(file, 'utf8');
    const summary = /^# (.*)/.exec(text)?.[1] ?? '';
    const result = /^# Result: (.*)/m.exec(text)?.[1];
    return { name: path.parse(entry).name, summary, result, file };
  });
}
