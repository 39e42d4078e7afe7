/** The README.md of an adapter, in the form that Hugging Face's hub reads. */

import path from 'node:path';
import { stringify } from 'yaml';
import type { Settings } from '../config/schema';
import { figure, percent } from '../support/spell';
import type { LoggedEvaluation } from '../train/evaluation';
import { EVALUATION_MEASURES, endsOf } from './measures';

/** As an indented block, so that nothing in it can be taken for Markdown. */
const asCode = (text: string): string => text.trimEnd().replace(/^(?=.)/gm, '    ');

function evaluationTable(evaluations: readonly LoggedEvaluation[]): string[] {
  const ends = endsOf(evaluations);
  const rows = EVALUATION_MEASURES.flatMap(([title, key, isShare]) => {
    const values = ends.map((each) => each[key] as number);
    return values.every(Number.isFinite)
      ? [[title, ...values.map(isShare ? percent : figure)]]
      : [];
  });
  if (ends.length === 0) return [];
  const lines = [
    ['', ...ends.map(({ step }) => `Step ${step}`)],
    ['---', ...ends.map(() => '---')],
    ...rows,
  ];
  return [
    '## Evaluation',
    ends[0]?.heldOut
      ? 'On tasks that it was not trained on.'
      : 'On the tasks that it was trained on.',
    lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n'),
  ];
}

const withoutFolders = (_: string, value: unknown): unknown =>
  typeof value === 'string' && path.isAbsolute(value) ? path.basename(value) : value;

/** The task and all folders are left out, as they may be private. */
export function modelCard(
  settings: Settings,
  steps: number,
  evaluations: readonly LoggedEvaluation[],
): string {
  const { model, revision, quantization, algorithm, sampling, optimizer, tasksPerStep, seed } =
    settings;
  const metadata = {
    // The hub refuses a folder here.
    base_model: path.isAbsolute(model) ? undefined : model,
    library_name: 'peft',
    tags: ['thoughtloop', algorithm.name],
  };
  const recipe = {
    model,
    revision,
    quantization,
    algorithm,
    sampling,
    optimizer,
    tasksPerStep,
    seed,
  };
  const parts = [
    `---\n${stringify(metadata)}---`,
    `# An adapter trained by ${algorithm.name.toUpperCase()}`,
    `thoughtloop trained it for ${steps} ${steps === 1 ? 'step' : 'steps'}. The base model's licence and limits apply to it.`,
    '## Use',
    'Load the base model that is named below with transformers, and then:',
    asCode(
      'from peft import PeftModel\nmodel = PeftModel.from_pretrained(base_model, this_folder)',
    ),
    ...evaluationTable(evaluations),
    '## Settings',
    asCode(stringify(JSON.parse(JSON.stringify(recipe), withoutFolders))),
  ];
  return `${parts.join('\n\n')}\n`;
}
