import { type ChildProcess, fork } from 'node:child_process';
import type { Socket } from 'node:net';
import path from 'node:path';
import type { ScoringSettings } from '../config/task-schema';
import { packageRoot } from '../native/addon';
import { withinSeconds } from '../support/concurrency';
import { InputError, messageOf } from '../types/errors';
import type { RewardMode } from '../types/reward';
import { ALARM_FD, type PooledReward, type Request, type Response } from './protocol';

export interface Call {
  reward: number;
  input: unknown;
  /** It shares its process with no other call, so a crash or a hang is its own. */
  alone: boolean;
  resolve(value: unknown): void;
  reject(error: Error): void;
}

interface Listener {
  /** It may take a call now. */
  onFree(): void;
  onEnd(unanswered: Call[], why: string): void;
}

const LEAST_SECONDS_TO_LOAD = 60;

/** One child process that runs rewards. It contains accidents, and is no defence against malice. */
export class RewardProcess {
  readonly loaded: Promise<RewardMode[]>;
  loading = true;
  private readonly child: ChildProcess;
  private readonly exited: Promise<string>;
  private readonly calls = new Map<number, Call & { deadline: NodeJS.Timeout }>();
  private lastId = 0;
  /** The last call has neither returned nor begun to wait. */
  private computing = false;
  private killedFor?: string;

  constructor(
    rewards: readonly PooledReward[],
    private readonly limits: ScoringSettings,
    private readonly listener: Listener,
  ) {
    const { memoryMb, timeoutSeconds } = limits;
    const program = path.join(packageRoot, 'dist/rewards/process-main.js');
    this.child = fork(program, [process.pid, memoryMb * 2 ** 20].map(String), {
      execArgv: [`--max-old-space-size=${memoryMb}`],
      // A group of its own, which can be killed whole and which Ctrl-C does not reach.
      detached: true,
      // Unlike JSON, this keeps NaN and undefined as they are.
      serialization: 'advanced',
      stdio: ['ignore', 2, 2, 'ipc', 'pipe'],
    });
    const alarm = this.child.stdio[ALARM_FD] as Socket | undefined;
    alarm
      ?.on('data', () => this.kill(`it used more than scoring.memoryMb, ${memoryMb}`))
      .on('error', () => {});
    // Only a call's deadline keeps the trainer alive.
    this.child.unref();
    this.child.channel?.unref();
    alarm?.unref();
    this.exited = new Promise<string>((resolve) => {
      this.child.on('error', (error) => resolve(`its process failed: ${error.message}`));
      this.child.once('exit', (code, signal) =>
        resolve(`its process ended with ${signal ?? `exit code ${code}`}`),
      );
    }).then((why) => this.end(why));

    const answered = new Promise<RewardMode[]>((resolve, reject) => {
      this.child.on('message', (response: Response) => {
        if (response?.kind === 'loaded') resolve(response.modes);
        else if (response?.kind === 'loadFailed') reject(new InputError(response.message));
        else this.receive(response);
      });
    });
    const died = this.exited.then((why) => Promise.reject(new Error(why)));
    const seconds = Math.max(timeoutSeconds, LEAST_SECONDS_TO_LOAD);
    this.loaded = withinSeconds(seconds, Promise.race([answered, died])).then(
      (modes) => {
        this.loading = false;
        return modes;
      },
      async (error) => {
        await this.kill('it failed to load');
        if (error instanceof InputError) throw error;
        const names = rewards.map(({ use }) => use).join(', ');
        throw new InputError(`task.reward: ${names} failed to load: ${messageOf(error)}.`);
      },
    );
    this.send({ kind: 'load', rewards });
  }

  takes({ alone }: Call): boolean {
    if (this.loading || this.computing || this.killedFor) return false;
    const [running] = this.calls.values();
    return !running || !(alone || running.alone);
  }

  run(call: Call): void {
    const id = ++this.lastId;
    const { timeoutSeconds } = this.limits;
    this.send({ kind: 'call', id, reward: call.reward, input: call.input });
    const late = (): unknown => this.kill(`it gave no answer in ${timeoutSeconds} s`);
    this.calls.set(id, { ...call, deadline: setTimeout(late, 1000 * timeoutSeconds) });
    this.computing = true;
  }

  /** With all that it has started. Resolves once it is gone. */
  async kill(why: string): Promise<void> {
    this.killedFor ??= why;
    this.child.ref();
    this.killGroup();
    await this.exited;
  }

  private send(request: Request): void {
    // A process that has just died is dealt with when its exit is seen.
    this.child.send(request, () => {});
  }

  private receive(response: Exclude<Response, { kind: 'loaded' | 'loadFailed' }>): void {
    const call = this.calls.get(response?.id);
    if (!call) return;
    if (response.id === this.lastId) this.computing = false;
    if (response.kind !== 'waiting') {
      clearTimeout(call.deadline);
      this.calls.delete(response.id);
      if (response.kind === 'returned') call.resolve(response.value);
      else call.reject(new Error(response.message));
    }
    this.listener.onFree();
  }

  private end(why: string): string {
    this.killedFor ??= why;
    this.killGroup();
    const unanswered = [...this.calls.values()];
    this.calls.clear();
    for (const { deadline } of unanswered) clearTimeout(deadline);
    this.listener.onEnd(unanswered, this.killedFor);
    return this.killedFor;
  }

  private killGroup(): void {
    try {
      if (this.child.pid) process.kill(-this.child.pid, 'SIGKILL');
    } catch {
      // Nothing was left in it.
    }
  }
}
