import type { DownloadProgress } from '../policy/model-files';
import type { StepReport } from '../train/step-report';
import { duration, percent } from './format';

const SMALL_DOWNLOAD_BYTES = 5e6;
const FLAT_STEPS_TO_WARN = 10;

/** Progress on stderr: one live line in a terminal, and plain lines when piped. */
export class Progress {
  private live = false;
  private seconds = 0;
  private flatSteps = 0;
  private lastDownload = '';

  /** A line that stays. */
  note(line: string): void {
    this.clear();
    process.stderr.write(`${line}\n`);
  }

  /** A line that the next one replaces. */
  status(line: string): void {
    if (!process.stderr.isTTY) {
      this.note(line);
      return;
    }
    this.clear();
    process.stderr.write(line.slice(0, (process.stderr.columns || 80) - 1));
    this.live = true;
  }

  clear(): void {
    if (this.live) process.stderr.write('\r\x1b[K');
    this.live = false;
  }

  download({ file, received, size }: DownloadProgress): void {
    if (size < SMALL_DOWNLOAD_BYTES) return;
    const marks = process.stderr.isTTY ? 100 : 4;
    const share = Math.floor((marks * received) / size) / marks;
    const line = `Downloading ${file}: ${percent(share)} of ${Math.round(size / 1e6)} MB`;
    if (line !== this.lastDownload) this.status(line);
    this.lastDownload = line;
  }

  step(report: StepReport, steps: number): void {
    this.seconds += report.seconds;
    if (report.skippedUpdates > 0) {
      this.note(
        `Step ${report.step} skipped ${report.skippedUpdates} updates whose gradient was not finite.`,
      );
    }
    this.flatSteps = report.rewardRange === 0 ? this.flatSteps + 1 : 0;
    if (this.flatSteps === FLAT_STEPS_TO_WARN) {
      this.note(
        `For ${FLAT_STEPS_TO_WARN} steps every reply has earned the same reward. Unless the task is ` +
          'solved, read some replies in episodes.jsonl, and give partial credit or easier starts.',
      );
    }
    const parts = [
      `step ${report.step}/${steps}`,
      `reward ${report.reward.toFixed(2)}`,
      `entropy ${report.entropy.toFixed(2)}`,
      `grad ${report.gradNorm.toFixed(2)}`,
      `${report.seconds.toFixed(1)} s/step`,
      `${duration((this.seconds / report.step) * (steps - report.step))} left`,
    ];
    this.status(parts.join('  '));
  }
}
