/** Writes down what a stage does: the logs, TensorBoard's events, the report and the model card. */

import fs from 'node:fs';
import path from 'node:path';
import type { Settings } from '../config/schema';
import type { Policy } from '../policy/policy';
import { exhibitsOf, isExhibited } from '../report/exhibit-records';
import { modelCard } from '../report/model-card';
import { scalarEvent, startEventFile } from '../report/tensorboard';
import { replaceFile } from '../runs/durable';
import { episodeRecords } from '../runs/episode-records';
import type { RunWriter } from '../runs/run-writer';
import type { LoggedEvaluation } from '../train/evaluation';
import type { StepReport } from '../train/step-report';
import type { Learnt } from '../train/trainer';
import { writeReport } from './report';

/** During a run the report is written no more often than this, and takes at most a hundredth of the time. */
const REPORT_SECONDS = 20;

const now = (): number => Date.now() / 1000;

/** Every rank has one and makes the same calls. Only the leader's writes. */
export class Recorder {
  private eventFile?: string;
  private nextReport = 0;

  constructor(
    private readonly run: RunWriter,
    private readonly policy: Policy,
    private readonly settings: Settings,
    private readonly plannedSteps: number,
  ) {}

  async step(learnt: Learnt): Promise<void> {
    const { run, policy, settings } = this;
    const { ranks, logs } = run;
    const { report, episodes } = learnt;
    // The episodes of sft are the data file's rows.
    if (settings.algorithm.name !== 'sft') {
      const own = await episodeRecords(report.step, episodes, policy);
      const records = await ranks.inOrder(own, (index) => episodes[index]?.slot);
      const exhibits = isExhibited(report.step, this.plannedSteps)
        ? await exhibitsOf(learnt, policy, settings, ranks)
        : [];
      if (ranks.leads) {
        logs.append('episodes', records);
        logs.append('exhibits', exhibits);
      }
    }
    if (ranks.leads) logs.append('metrics', [report]);
  }

  evaluation(evaluation: LoggedEvaluation): void {
    if (!this.run.ranks.leads) return;
    this.run.logs.append('evaluations', [evaluation]);
    if (this.eventFile) fs.appendFileSync(this.eventFile, scalarEvent('eval', evaluation, now()));
  }

  /** Brings the views of the logs up to date with a step that has been logged. */
  show(report: StepReport): void {
    if (!this.run.ranks.leads) return;
    if (this.eventFile) fs.appendFileSync(this.eventFile, scalarEvent('train', report, now()));
    else this.eventFile = this.eventsFromLogs();
    const started = now();
    if (started < this.nextReport) return;
    writeReport([this.run.whole]);
    this.nextReport = now() + Math.max(REPORT_SECONDS, 100 * (now() - started));
  }

  /** Once the adapter has been saved. */
  finish(steps: number): void {
    const { folder, whole, adapter, logs } = this.run;
    const settings = { ...this.settings, revision: this.policy.base.files.commit };
    replaceFile(
      path.join(adapter, 'README.md'),
      modelCard(settings, steps, logs.read('evaluations')),
    );
    this.eventFile ??= this.eventsFromLogs();
    if (logs.read('metrics').length > 0)
      for (const each of new Set([folder, whole])) writeReport([each]);
  }

  /** The logs have no clock times, so earlier steps are dated back from now by their lengths. */
  private eventsFromLogs(): string {
    const { folder, logs } = this.run;
    const dates = new Map<number, number>();
    let date = now();
    const metrics = logs.read<StepReport>('metrics');
    for (const { step, seconds } of metrics.toReversed()) {
      dates.set(step, date);
      date -= seconds;
    }
    const events = [
      ...metrics.map((line) => scalarEvent('train', line, dates.get(line.step) ?? date)),
      ...logs
        .read<LoggedEvaluation>('evaluations')
        .map((line) => scalarEvent('eval', line, dates.get(line.step) ?? date)),
    ];
    return startEventFile(folder, events);
  }
}
