import fs from 'node:fs';
import path from 'node:path';
import { readText, resolvePath } from '../config/files';
import { machinePage } from '../report/machine-page';
import { judgeMachine } from '../tasks/machines/judge';
import { machineOptions } from '../tasks/machines/options';
import { InputError, messageOf } from '../types/errors';
import type { Output } from './command';
import { brief } from './format';
import { parseOverrides } from './overrides';

export async function machineCommand(
  file: string,
  args: readonly string[],
  { task, page }: { task: string; page?: string },
): Promise<Output> {
  const options = machineOptions({ ...parseOverrides(args), task }, 'machine');
  const reply = readText(resolvePath(file));
  const judgement = await judgeMachine(reply, options);
  const { valid, score, reason, overloaded } = judgement;
  const lines = [`${valid ? 'Valid' : 'Not valid'}. Score ${brief(score)}. ${reason}`];
  if (overloaded.length > 0) lines.push(`Overloaded blocks: ${overloaded.join(', ')}.`);
  if (page && judgement.fileValid) {
    if (resolvePath(page) === resolvePath(file))
      throw new InputError('--page would overwrite the machine. Choose another file.');
    const html = await machinePage(path.basename(file), reply, judgement, options);
    try {
      fs.writeFileSync(resolvePath(page), html);
    } catch (cause) {
      throw new InputError(`Cannot write ${page}: ${messageOf(cause)}.`, { cause });
    }
  }
  if (page) lines.push(judgement.fileValid ? `The page is ${page}` : 'There is nothing to draw.');
  return { text: lines.join('\n'), json: judgement };
}
