import { z } from 'zod';
import { rule, validate } from '../config/validate';
import type { Env, EnvFactory, Observation, StepResult } from '../types/env';
import { blaming, InputError, show } from '../types/errors';
import type { EnvSpec } from './task';

export interface LoadedEnv extends EnvSpec {
  factory: EnvFactory;
  options: Record<string, unknown>;
  /** The objects that the factory has given, until they are closed. */
  inUse: WeakSet<object>;
}

/** The texts of the actions open now, and what `step` receives for each. Empty for free text. */
export type OpenActions = ReadonlyMap<string, unknown>;

/** The model's reply, and the open action with which it ended. */
export interface Move {
  content: string;
  chosen?: string;
}

/** A step's result, with the penalty for a reply that named no action taken off. */
export interface MoveResult extends Omit<StepResult, 'info'> {
  success?: boolean;
  invalidAction: boolean;
}

const isMessage = (value: unknown): boolean =>
  typeof (value as { role?: unknown })?.role === 'string';

const observation = z.custom<Observation>(
  (value) =>
    typeof value === 'string' ||
    (Array.isArray(value) && value.length > 0 && value.every(isMessage)),
  'must be a string or a list of messages, with nothing around it',
);

const resetResult = z.object({ observation });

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

/** An unreadable reply is never replaced by a random action: the config must say what happens. */
export function fallbackOf(
  { name, fallback }: EnvSpec,
  open: OpenActions,
): { action: unknown; penalty: number } {
  if (!fallback) {
    throw new InputError(
      `A reply to ${name} may name no action. Say what is played then, as in \`task.fallback: { action: ..., penalty: 1 }\`.`,
    );
  }
  if (open.size === 0) return fallback;
  if (open.has(fallback.action as string))
    return { ...fallback, action: open.get(fallback.action as string) };
  throw new InputError(
    `task.fallback.action is ${show(fallback.action)}, but the actions are ${show([...open.keys()])}.`,
  );
}

function calling<Result>(name: string, call: string, run: () => Result): Promise<Awaited<Result>> {
  const remedy =
    'Fix it, or catch the error there and end the episode with a reward of your choice.';
  return blaming(`The environment ${name} threw in ${call}`, run, remedy);
}

/** A user's environment, with whatever it throws or gets wrong turned into an error that names it. */
export class CheckedEnv {
  private readonly name: string;

  private constructor(
    private readonly spec: LoadedEnv,
    private readonly env: Env<unknown>,
  ) {
    this.name = spec.name;
    validate(shape, env, `The environment ${spec.name}`);
    if (spec.inUse.has(env)) {
      throw new InputError(
        `The environment ${spec.name} gave the same object twice. Episodes run at once, so make a new one each time.`,
      );
    }
    spec.inUse.add(env);
  }

  static async create(spec: LoadedEnv): Promise<CheckedEnv> {
    const { name, factory, options } = spec;
    // Arrow and async functions have no prototype; any other function may be called with `new`.
    const env = await calling(name, 'its constructor', () =>
      factory.prototype
        ? Reflect.construct(factory, [options])
        : Reflect.apply(factory, undefined, [options]),
    );
    return new CheckedEnv(spec, env);
  }

  actions(): OpenActions {
    const { actions = [] } = validate(actionsSchema, this.env, `The environment ${this.name}`);
    return new Map(
      Array.isArray(actions) ? actions.map((text) => [text, text]) : Object.entries(actions),
    );
  }

  get parses(): boolean {
    return this.env.parse !== undefined;
  }

  /** `open` are the actions from which the model chose. */
  async play({ content, chosen }: Move, open: OpenActions): Promise<MoveResult> {
    const parsed = open.size > 0 ? undefined : await this.parse(content);
    const invalidAction = chosen === undefined && (parsed === undefined || parsed === null);
    const { action, penalty } = invalidAction
      ? fallbackOf(this.spec, open)
      : { action: parsed ?? open.get(chosen as string), penalty: 0 };
    const { info, reward, ...result } = await this.step(action);
    return { ...result, reward: reward - penalty, success: info?.success, invalidAction };
  }

  /** Without a parser, the reply itself is the action. */
  private async parse(reply: string): Promise<unknown> {
    return this.parses
      ? calling(this.name, `parse(${show(reply)})`, () => this.env.parse?.(reply))
      : reply;
  }

  /** Undefined if the environment has none. */
  async anchor(): Promise<unknown> {
    const { env } = this;
    return typeof env.anchor === 'function'
      ? calling(this.name, 'anchor()', () => env.anchor?.())
      : undefined;
  }

  /** Undefined if the environment has no such method. */
  async demonstrate(): Promise<string | undefined> {
    const { env, name } = this;
    if (typeof env.demonstrate !== 'function') return undefined;
    const reply: unknown = await calling(name, 'demonstrate()', () => env.demonstrate?.());
    if (typeof reply === 'string') return reply;
    throw new InputError(`${name}: demonstrate() must give a text, not ${show(reply)}.`);
  }

  async reset(seed: number, row?: Record<string, unknown>): Promise<Observation> {
    const call = `reset({ seed: ${seed} })`;
    const result = await calling(this.name, call, () =>
      this.env.reset(row ? { seed, row } : { seed }),
    );
    return validate(resetResult, { observation: result }, `${this.name}, ${call}`).observation;
  }

  private async step(action: unknown): Promise<StepResult> {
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

  async close(): Promise<void> {
    this.spec.inUse.delete(this.env);
    await calling(this.name, 'close()', () => this.env.close?.());
  }
}
