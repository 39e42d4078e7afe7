/** The README.md of an adapter, in the form that Hugging Face's hub reads. */

import path from 'node:path';
import { stringify } from 'yaml';
import type { Settings } from '../config/schema';
import { figure } from '../support/spell';
import type { LoggedEvaluation } from '../train/evaluation';

const MEASURES = {
  meanReward: 'Mean reward',
  successRate: 'Success rate',
  validityRate: 'Validity rate',
  validationLoss: 'Validation loss',
} as const;

/** As an indented block, so that nothing in it can be taken for Markdown. */
const asCode = (text: string): string => text.trimEnd().replace(/^(?=.)/gm, '    ');

function evaluationTable(evaluations: readonly LoggedEvaluation[]): string[] {
  const ends = evaluations.filter((_, index) => index === 0 || index === evaluations.length - 1);
  const rows = Object.entries(MEASURES).flatMap(([key, title]) => {
    const values = ends.map((each) => each[key as keyof typeof MEASURES] as number);
    return values.every(Number.isFinite) ? [[title, ...values.map(figure)]] : [];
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

/** The task is left out, as it may hold private paths and data. */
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
    asCode(stringify(JSON.parse(JSON.stringify(recipe)))),
  ];
  return `${parts.join('\n\n')}\n`;
}
