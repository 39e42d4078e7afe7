import type { View } from '../types/agent';
import type { EndReason, Episode, Turn } from '../types/episode';
import { InputError } from '../types/errors';
import type { Message } from '../types/message';
import type { Prompt, Sample } from '../types/tokens';
import type { Actor, Reply } from './actor';
import { contextOf } from './conversation';
import type { Start, Task } from './task';
import { Transcript } from './transcript';
import { type Answer, viewOf, type World } from './world';

export interface PlayOptions {
  actor: Actor;
  /** The seed of the reply at each turn of the episode. */
  seedAt(turn: number): number;
  signal: AbortSignal;
  withAnchors?: boolean;
  /** A failure of the world ends just its episode, with an `error`. Otherwise it is thrown. */
  survives?: boolean;
  /** Where a group's members keep their first prompt, if it is the same for all. */
  shared?: { prompt?: Promise<Prompt> };
}

/** An episode that is under way. */
export interface LiveEpisode {
  start: Start;
  transcript: Transcript;
  /** What has been said since the actor's last turn. */
  observation: Message[];
  reward: number;
  length: number;
  /** Enough of each reply to play the episode again. */
  replies: (Omit<Reply, 'sample'> & Pick<Sample, 'text' | 'tokens'>)[];
}

interface TurnResult {
  /** Absent if the world failed before the actor could act. */
  turn?: Turn;
  endReason?: EndReason;
  success?: boolean;
  error?: string;
}

/** How an episode ends when its world has thrown, unless the error is to stop everything. */
export function failure(
  error: unknown,
  { survives, signal }: PlayOptions,
): { endReason: 'error'; error: string } {
  if (!survives || signal.aborted || !(error instanceof InputError)) throw error;
  return { endReason: 'error', error: error.message };
}

const TRUNCATIONS: readonly EndReason[] = ['error', 'timeLimit', 'maxSteps', 'context'];

export function messageOfReply(
  { content, calls }: Pick<Reply, 'content' | 'calls'>,
  turn: number,
): Message {
  if (calls.length === 0) return { role: 'assistant', content };
  const tool_calls = calls.map(({ id, ...call }, index) => ({
    id: id ?? `call_${turn}_${index}`,
    type: 'function' as const,
    function: call,
  }));
  return { role: 'assistant', content, tool_calls };
}

/** Plays episodes in one world, turn by turn. Their rewards are the environment's alone as yet. */
export class Player {
  /** Absent between episodes, and during `play`. */
  episode?: LiveEpisode;

  constructor(
    readonly world: World,
    readonly task: Task,
  ) {}

  /** Gives the messages with which the episode opens. */
  async start(start: Start, signal?: AbortSignal): Promise<readonly Message[]> {
    const seen = await this.world.reset(start, signal);
    const view = viewOf(this.task, start.row, seen);
    const transcript = new Transcript(this.task, start.row, { messages: view, view });
    const observation = this.task.env ? seen : view;
    this.episode = { start, transcript, observation, reward: 0, length: 0, replies: [] };
    return view;
  }

  /** Plays until the episode ends or `limit` turns are taken. After a failure it must be started again. */
  async play(limit: number, options: PlayOptions): Promise<Episode> {
    const { actor, shared = {} } = options;
    const { episode, task } = this;
    if (!episode) throw new Error('No episode is under way.');
    this.episode = undefined;
    if (task.agent) return task.agent.play(episode, this.world, options);
    const { transcript } = episode;
    // A reward function reads the whole conversation.
    if (!task.history && task.rewards.length === 0) transcript.forgetUnseen();
    if (!transcript.prompt) {
      shared.prompt ??= this.locating(episode, transcript.encode(actor));
      transcript.prompt = await shared.prompt;
    }

    const turns: Turn[] = [];
    const soFar = (): Pick<Episode, 'steps' | 'row' | 'messages'> => ({
      steps: turns,
      row: episode.start.row,
      messages: [...transcript.messages],
    });
    while (turns.length < limit) {
      const { turn, endReason, success, error } = await this.takeTurn(episode, options);
      if (turn) turns.push(turn);
      if (!endReason) continue;
      const outcome = { reward: episode.reward, length: episode.length, success };
      const ending = TRUNCATIONS.includes(endReason)
        ? { terminated: false, next: transcript.prompt }
        : { terminated: true };
      return { ...soFar(), ...ending, endReason, outcome, error };
    }
    this.episode = episode;
    return { ...soFar(), terminated: false, next: transcript.prompt };
  }

  private async takeTurn(episode: LiveEpisode, options: PlayOptions): Promise<TurnResult> {
    const { actor, seedAt, signal, withAnchors } = options;
    const { world, task } = this;
    const { transcript, observation } = episode;
    const prompt = transcript.prompt as Prompt;
    transcript.prompt = undefined;
    let anchor: string | undefined;
    let open: ReadonlyMap<string, unknown>;
    let demonstrated: Pick<View, 'demonstration'> | undefined;
    try {
      anchor = withAnchors ? await world.anchor(transcript.messages, observation) : undefined;
      open = world.env?.actions() ?? new Map();
      if (actor.followsDemonstrations) demonstrated = { demonstration: await world.demonstrate() };
    } catch (error) {
      return failure(error, options);
    }
    const view = {
      messages: [...transcript.view],
      tools: contextOf(task, episode.start.row).tools,
      actions: [...open.keys()],
      seed: seedAt(episode.length),
      ...demonstrated,
    };
    const reply = await this.locating(episode, actor.reply(prompt, view, signal));
    const { sample, ...said } = reply;
    episode.replies.push({ ...said, text: sample.text, tokens: sample.tokens });
    const messageIndex = transcript.addTurn(messageOfReply(reply, episode.length++));
    let turn: Turn = { prompt, sample, reward: 0, anchor, messageIndex };
    try {
      const answer = await world.answer(reply, transcript.messages, open, signal);
      const { reward = 0, invalidAction, success } = answer;
      turn = { ...turn, reward, environmentReward: reward, invalidAction };
      episode.reward += reward;
      return { turn, success, endReason: await this.moveOn(episode, turn, answer, actor) };
    } catch (error) {
      return { turn, ...failure(error, options) };
    }
  }

  /** Makes the next prompt, and applies the ending rules in their order. */
  private async moveOn(
    episode: LiveEpisode,
    { prompt, sample }: Turn,
    { messages, replacesView, end }: Answer,
    actor: Actor,
  ): Promise<EndReason | undefined> {
    const { task } = this;
    const { transcript } = episode;
    const added = transcript.addAnswer(messages);
    if (end && end !== 'timeLimit') return end;
    if (task.endPattern?.test(sample.text)) return 'pattern';

    episode.observation = messages;
    const next = await (replacesView
      ? transcript.encodeOnly(messages, actor)
      : transcript.encodeAfter({ prompt, tokens: sample.tokens }, added, actor));
    if (actor.fits(next, 1)) transcript.prompt = next;
    if (end) return end;
    if (episode.length >= task.maxSteps) return 'maxSteps';
    return actor.fits(next) ? undefined : 'context';
  }

  /** Says which row or environment a fault in a prompt came from. */
  private async locating<Result>(
    { start, length }: LiveEpisode,
    work: Promise<Result>,
  ): Promise<Result> {
    return work.catch((cause) => {
      if (!(cause instanceof InputError)) throw cause;
      const source = start.row?.place ?? this.task.env?.name;
      throw new InputError(`${source}, turn ${length + 1} of an episode: ${cause.message}`, {
        cause,
      });
    });
  }
}
