import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { rule, validate } from '../config/validate';
import type { Env, Observation, StepResult } from '../types/env';
import { blaming, show } from '../types/errors';
import type { EnvSpec } from './task';

const isMessage = (value: unknown): boolean =>
  typeof (value as { role?: unknown })?.role === 'string';

const observation = z.custom<Observation>(
  (value) =>
    typeof value === 'string' ||
    (Array.isArray(value) && value.length > 0 && value.every(isMessage)),
  'must be a string or a list of messages, with nothing around it',
);

const stepResult = z
  .strictObject({
    observation: observation.nullish().transform((given) => given ?? undefined),
    reward: z.number('must be a finite number'),
    terminated: z.boolean(),
    truncated: z.boolean().optional(),
    info: z.looseObject({ success: z.boolean().optional() }).optional(),
  })
  .refine(
    (result) => result.terminated || result.observation !== undefined,
    rule('is needed unless the episode is terminated', 'observation'),
  );

const method = z.custom((value) => typeof value === 'function', 'must be a method');

const shape = z.object({ reset: method, step: method, parse: method.optional() });

const actionsSchema = z.object({
  actions: z
    .union(
      [z.array(z.string()), z.record(z.string(), z.unknown())],
      'must be a list of texts, or a plain object with texts as keys',
    )
    .refine((actions) => Object.keys(actions).length > 0, rule('must not be empty'))
    .optional(),
});

const CLOSE_TIMEOUT_MS = 5000;

function calling<Result>(name: string, call: string, run: () => Result): Promise<Awaited<Result>> {
  const remedy =
    'Mend it, or catch the error there and end the episode with a reward of your choice.';
  return blaming(`The environment ${name} threw in ${call}`, run, remedy);
}

/** A user's environment, with whatever it throws or gets wrong turned into an error that names it. */
export class CheckedEnv {
  private constructor(
    readonly name: string,
    private readonly env: Env<unknown>,
  ) {
    validate(shape, env, `The environment ${name}`);
  }

  static async create({ name, factory, options }: EnvSpec): Promise<CheckedEnv> {
    // Arrow and async functions have no prototype; any other function may be called with `new`.
    const env = await calling(name, 'its constructor', () =>
      factory.prototype
        ? Reflect.construct(factory, [options])
        : Reflect.apply(factory, undefined, [options]),
    );
    return new CheckedEnv(name, env);
  }

  /** The texts of the actions open now, and what `step` receives for each. Empty for free text. */
  actions(): Map<string, unknown> {
    const { actions = [] } = validate(actionsSchema, this.env, `The environment ${this.name}`);
    return new Map(
      Array.isArray(actions) ? actions.map((text) => [text, text]) : Object.entries(actions),
    );
  }

  get parses(): boolean {
    return this.env.parse !== undefined;
  }

  /** Without a parser, the reply itself is the action. */
  async parse(reply: string): Promise<unknown> {
    return this.parses
      ? calling(this.name, `parse(${show(reply)})`, () => this.env.parse?.(reply))
      : reply;
  }

  sharesInstanceWith(other: CheckedEnv): boolean {
    return this.env === other.env;
  }

  /** Undefined if the environment has none. */
  async anchor(): Promise<unknown> {
    const { env } = this;
    return typeof env.anchor === 'function'
      ? calling(this.name, 'anchor()', () => env.anchor?.())
      : undefined;
  }

  async reset(seed: number, row?: Record<string, unknown>): Promise<Observation> {
    const call = `reset({ seed: ${seed} })`;
    const result = await calling(this.name, call, () =>
      this.env.reset(row ? { seed, row } : { seed }),
    );
    return validate(z.object({ observation }), { observation: result }, `${this.name}, ${call}`)
      .observation;
  }

  async step(action: unknown): Promise<StepResult> {
    const call = `step(${show(action)})`;
    const result = await calling(this.name, call, () => this.env.step(action));
    return validate(stepResult, result, `${this.name}, the result of ${call}`);
  }

  get savesState(): boolean {
    return typeof this.env.saveState === 'function' && typeof this.env.restoreState === 'function';
  }

  saveState(): Promise<unknown> {
    return calling(this.name, 'saveState()', async () =>
      structuredClone(await this.env.saveState?.()),
    );
  }

  async restoreState(state: unknown): Promise<void> {
    await calling(this.name, 'restoreState()', () => this.env.restoreState?.(state as never));
  }

  /** Waits only so long: closing must not keep a finished or stopped run from ending. */
  async close(): Promise<void> {
    const closing = calling(this.name, 'close()', () => this.env.close?.());
    const waiting = new AbortController();
    await Promise.race([closing, sleep(CLOSE_TIMEOUT_MS, undefined, waiting)]).finally(() =>
      waiting.abort(),
    );
  }
}
