import path from 'node:path';
import { readText, resolvePath } from '../../config/files';
import { InputError } from '../../types/errors';
import type { TaskCommand } from '../../types/task-plug-in';
import { judgeReply } from './judge';
import { machineOptions } from './options';
import { replayOf } from './replay';

const PAGE_FRAME_SECONDS = 0.04;

export const machineCommand: TaskCommand = {
  description: 'Check, simulate and score a machine.',
  arguments: { tree: 'a construction tree in JSON, or a reply that holds one' },
  flags: {
    task: 'car or catapult (required)',
    page: 'an .html file to write, which shows it moving',
  },
  examples: ['tree.json --task car --page car.html', 'tree.json --task catapult walls=false'],

  async run({ values, options: given, writePage }) {
    const { task, page } = values;
    const file = values.tree as string;
    if (!task) throw new InputError('Give --task car or --task catapult.');
    const options = machineOptions({ ...given, task }, 'machine');
    const reply = readText(resolvePath(file));
    const judgement = await judgeReply(reply, options);
    const { valid, fileValid, score, reason, overloaded } = judgement;
    const lines = [
      `${valid ? 'Valid' : 'Not valid'}. Score ${Number(score.toFixed(3))}. ${reason}`,
    ];
    if (overloaded.length > 0) lines.push(`Overloaded blocks: ${overloaded.join(', ')}.`);
    if (page && fileValid) {
      if (resolvePath(page) === resolvePath(file))
        throw new InputError('--page would overwrite the machine. Choose another file.');
      writePage(page, {
        title: path.basename(file),
        caption: `As a ${task} it scores ${score.toFixed(1)}. ${reason} The grid is 5 m.`,
        replay: await replayOf(reply, valid, options, PAGE_FRAME_SECONDS),
      });
    }
    if (page) lines.push(fileValid ? `The page is ${page}` : 'There is nothing to draw.');
    return { text: lines.join('\n'), json: judgement };
  },
};
