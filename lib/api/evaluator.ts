/** The evaluations of a stage: before it, after it and perhaps between. A resumed stage repeats none. */

import type { Settings } from '../config/schema';
import type { Evaluation, LoggedEvaluation } from '../train/evaluation';
import type { Trainer } from '../train/trainer';

/** JSON has no NaN. */
function withoutStep({ step: _, ...evaluation }: LoggedEvaluation): Evaluation {
  return {
    ...evaluation,
    meanReward: evaluation.meanReward ?? NaN,
    bestReward: evaluation.bestReward ?? NaN,
  };
}

export class Evaluator {
  constructor(
    private readonly trainer: Trainer,
    private readonly settings: Settings,
    private readonly logged: readonly LoggedEvaluation[],
    private readonly options: {
      signal?: AbortSignal;
      onNew(evaluation: LoggedEvaluation): unknown;
    },
  ) {}

  /** Keeps the first and the last in `progress`. */
  async ifDue(progress: {
    steps: number;
    before?: Evaluation;
    after?: Evaluation;
  }): Promise<Evaluation | undefined> {
    const { tasks, every = Infinity } = this.settings.evaluation;
    const { signal, onNew } = this.options;
    const step = progress.steps;
    const isLast = step >= this.trainer.plannedSteps;
    if (this.logged[0]?.step === 0) progress.before = withoutStep(this.logged[0]);
    if (tasks === 0 || (step % every !== 0 && !isLast)) return undefined;

    let evaluation = this.logged.find((each) => each.step === step);
    if (!evaluation) {
      evaluation = { step, ...(await this.trainer.evaluate({ signal })) };
      await onNew(evaluation);
    }
    if (step === 0) progress.before = withoutStep(evaluation);
    if (isLast) progress.after = withoutStep(evaluation);
    return evaluation;
  }
}
