import { spawn } from 'node:child_process';
import path from 'node:path';
import { createInterface } from 'node:readline';
import type { OurStep, Step, Workload } from './workload';

/** A trainer in a process of its own, so that its memory is its own. It takes a step for each line that it reads. */
export class Side<Answer extends Step> implements Disposable {
  private readonly child;
  private readonly answers: AsyncIterator<string>;

  constructor(job: object, command: string, ...args: string[]) {
    this.child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    this.answers = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
    this.child.stdin.write(`${JSON.stringify(job)}\n`);
  }

  async step(): Promise<Answer> {
    this.child.stdin.write('\n');
    const { done, value } = await this.answers.next();
    if (done) throw new Error(`${this.child.spawnargs.join(' ')} failed.`);
    return JSON.parse(value);
  }

  [Symbol.dispose](): void {
    this.child.kill('SIGKILL');
  }
}

export const ourSide = (workload: Workload): Side<OurStep> =>
  new Side(workload, 'jiti', path.join(__dirname, 'step-ours.ts'));
