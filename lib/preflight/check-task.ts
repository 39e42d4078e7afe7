/** Whether a model can play a task, as far as that shows without its weights. */

import { algorithmOf } from '../algorithms';
import type { Settings } from '../config/schema';
import type { BaseModel } from '../policy/base-model';
import { formAsJson, grammarOf } from '../policy/grammar/form';
import { actionTokens } from '../policy/sampling';
import { fallbackOf } from '../rollout/checked-env';
import { conversationAt } from '../rollout/conversation';
import { Player } from '../rollout/player';
import { evaluationStarts } from '../rollout/starts';
import type { EnvSpec, Start, Task } from '../rollout/task';
import { World } from '../rollout/world';
import { unlessAborted, withCleanUp } from '../support/concurrency';
import { InputError } from '../types/errors';
import type { Message } from '../types/message';
import type { Notices } from '../types/notices';
import { warnOfChatFormat } from './chat-warnings';
import { checkRows, fitOfPrompt } from './check-rows';

export interface Glimpse {
  actions: string[];
  messages: readonly Message[];
}

/** Starts one episode of the environment, to see its actions and its first observation. */
export async function glimpse(
  task: Task,
  env: EnvSpec,
  { sampling }: Pick<Settings, 'sampling'>,
  signal?: AbortSignal,
): Promise<Glimpse> {
  const world = await unlessAborted(World.create(task), signal);
  const look = async (): Promise<Glimpse> => {
    const messages = await new Player(world, task).start(
      evaluationStarts(task.data, 1)[0] as Start,
      signal,
    );
    const open = world.env?.actions() ?? new Map();
    const parses = world.env?.parses;
    const hasTools = task.toolbox.schemas.length > 0;
    const rival = parses ? 'parse' : hasTools ? 'task.tools' : sampling.schema && 'sampling.schema';
    if (open.size > 0 && rival)
      throw new InputError(
        `The environment ${env.name} has both actions and ${rival}. Keep one of them.`,
      );
    if (open.size > 0 ? !sampling.forceAction : parses) fallbackOf(env, open);
    return { actions: [...open.keys()], messages };
  };
  return withCleanUp(look, () => world.close());
}

/** Refuses a schema that cannot be enforced. Compiling it for the model's tokens is left to the first reply. */
export function checkSchema({ sampling: { schema } }: Pick<Settings, 'sampling'>): void {
  const subject = 'sampling.schema';
  if (schema) grammarOf(JSON.parse(formAsJson({ schema }, subject)), subject);
}

/** Gives the length of the longest first prompt. It may drop rows from `task.data`, as `task.overlong` says. */
export async function checkFit(
  task: Task,
  seen: Glimpse | undefined,
  base: BaseModel,
  settings: Settings,
  { trains, ...notices }: Notices & { trains?: boolean },
): Promise<number> {
  const opening = seen?.messages ?? task.data?.training[0]?.prompt ?? [];
  await algorithmOf(settings).check?.({ ...notices, base, task, trains, opening });
  const { data } = task;
  const rows = data ? [...data.training, ...(data.heldOut ? data.evaluation : [])] : [];
  await warnOfChatFormat(rows, base, notices);
  // An agent may make its prompt from a row's other columns.
  const prompted = rows.filter(({ prompt }) => prompt.length > 0 || !task.agent);
  if (!seen) return data ? checkRows(prompted, { ...task, data }, base, settings, notices) : 1;

  await actionTokens(base.tokenizer, seen.actions);
  const conversation = conversationAt(seen.messages, task, evaluationStarts(data, 1)[0]?.row);
  const { tokens, fault } = await fitOfPrompt(
    'The first observation',
    conversation,
    base,
    settings,
  );
  if (fault) throw new InputError(fault);
  return tokens - settings.sampling.maxNewTokens;
}
