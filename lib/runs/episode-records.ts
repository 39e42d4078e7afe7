/** The lines of episodes.jsonl. docs/run-folder.md describes them. */

import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import type { Policy } from '../policy/policy';
import { isRecord, plain, tryParseJson } from '../support/plain';
import type { Credit, Episode, EpisodeStep, Outcome } from '../types/episode';
import { InputError } from '../types/errors';
import { type Message, textOf } from '../types/message';
import type { Sample } from '../types/tokens';
import { isRunFolder, notARun } from './run-folder';

export interface StepRecord
  extends Partial<Credit>,
    Pick<EpisodeStep, 'reward' | 'environmentReward' | 'anchor' | 'invalidAction'> {
  /** With `continues`, only what followed the last step's prompt and reply. */
  prompt: string;
  continues?: true;
  images?: string[];
  reply: string;
  stopReason: Sample['stopReason'];
}

export interface EpisodeRecord
  extends Partial<Outcome>,
    Pick<Episode, 'endReason' | 'group' | 'result' | 'scores' | 'error' | 'dropped'> {
  step: number;
  end: 'terminated' | 'truncated' | 'continues';
  source?: string;
  steps: StepRecord[];
  /** What rewards were given, so that `score` can try another on it. */
  messages?: Message[];
  prompt_message_count?: number;
  ground_truth?: unknown;
  row?: unknown;
}

/** How many of a step's prompt tokens are the last step's prompt and reply, if all of those are. */
export function repeatedTokens({ prompt }: EpisodeStep, before?: EpisodeStep): number {
  const earlier = before ? [...before.prompt.tokens, ...before.sample.tokens] : [];
  return earlier.every((id, index) => id === prompt.tokens[index]) ? earlier.length : 0;
}

/** A picture's run of placeholders, as one. */
export const withoutPlaceholderRuns = (prompt: string): string =>
  prompt.replace(
    /(<[\w|]+>)\1{3,}/g,
    (run, token: string) => `${token}×${run.length / token.length}`,
  );

async function stepRecord(
  policy: Policy,
  step: EpisodeStep,
  before?: EpisodeStep,
): Promise<StepRecord> {
  const { prompt, sample, reward, environmentReward, anchor, invalidAction, credit } = step;
  const repeated = repeatedTokens(step, before);
  return {
    prompt: await policy.decode(prompt.tokens.subarray(repeated)),
    continues: repeated > 0 || undefined,
    images: prompt.images?.map(({ digest }) => Buffer.from(digest).toString('hex')),
    reply: sample.text,
    stopReason: sample.stopReason,
    reward,
    environmentReward: environmentReward === reward ? undefined : environmentReward,
    invalidAction: invalidAction || undefined,
    anchor,
    ...credit,
  };
}

function conversationRecord({ group, messages, steps, row }: Episode): Partial<EpisodeRecord> {
  if (group === undefined || !messages) return {};
  return {
    messages: messages.map((message) => ({ ...message, content: textOf(message) })),
    prompt_message_count: steps[0]?.messageIndex,
    ground_truth: plain(row?.groundTruth),
    row: plain(row?.fields),
  };
}

export function episodeRecords(
  step: number,
  episodes: readonly Episode[],
  policy: Policy,
): Promise<EpisodeRecord[]> {
  const record = async (episode: Episode): Promise<EpisodeRecord> => {
    const { steps, terminated, outcome, endReason, group, row, result, scores, error, dropped } =
      episode;
    return {
      step,
      group,
      source: row?.place,
      end: terminated ? 'terminated' : endReason ? 'truncated' : 'continues',
      endReason,
      ...outcome,
      result: plain(result) as Episode['result'],
      scores,
      error,
      dropped,
      steps: await Promise.all(
        steps.map((each, turn) => stepRecord(policy, each, steps[turn - 1])),
      ),
      ...conversationRecord(episode),
    };
  };
  return Promise.all(episodes.map(record));
}

export function episodesFile(run: string): string {
  if (!isRunFolder(run)) throw notARun(run);
  const file = path.resolve(run, 'episodes.jsonl');
  if (fs.existsSync(file)) return file;
  throw new InputError(`The run in ${run} has no episodes yet. Supervised training writes none.`);
}

/** Those of one training step, by default the last. */
export async function readEpisodes(run: string, step?: number): Promise<EpisodeRecord[]> {
  let found: EpisodeRecord[] = [];
  for await (const line of readline.createInterface({
    input: fs.createReadStream(episodesFile(run)),
  })) {
    // A run that is still going, or was killed, may end in half a line.
    const parsed = tryParseJson(line);
    if (!isRecord(parsed) || (step !== undefined && parsed.step !== step)) continue;
    if (found[0]?.step !== parsed.step) found = [];
    found.push(parsed as unknown as EpisodeRecord);
  }
  return found;
}
