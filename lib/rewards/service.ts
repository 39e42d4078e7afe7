/** A reward behind HTTP, in the protocol of reward-kit's generic server. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { RewardEntry } from '../config/task-schema';
import { isRecord, plain, tryParseJson } from '../support/plain';
import { InputError, messageOf } from '../types/errors';
import { textOf } from '../types/message';
import type { RewardInput } from '../types/reward';
import { resultSchema } from './result';

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 30_000;

function requestBody({
  messages,
  ground_truth,
  row,
  prompt_message_count,
  kwargs,
}: RewardInput): string {
  const truth = ground_truth ?? null;
  return JSON.stringify({
    messages: messages.map((message) => ({ ...message, content: textOf(message) })),
    ground_truth: truth === null || typeof truth === 'string' ? truth : JSON.stringify(truth),
    kwargs: { row: plain(row), prompt_message_count, ...kwargs },
  });
}

/** Node's fetch says only "fetch failed", and keeps the reason in the cause. */
const reasonOf = (error: unknown): string => messageOf((error as Error)?.cause ?? error);

export class RewardService {
  private readonly endpoint: URL;
  private readonly key?: string;

  constructor(
    { url, apiKeyEnv }: RewardEntry,
    private readonly timeoutSeconds: number,
  ) {
    this.endpoint = new URL(url as string);
    this.endpoint.pathname = this.endpoint.pathname.replace(/(\/evaluate)?\/?$/, '/evaluate');
    this.key = apiKeyEnv && process.env[apiKeyEnv]?.trim();
    if (apiKeyEnv && !/^[ -~]+$/.test(this.key ?? '')) {
      throw new InputError(
        'task.reward.apiKeyEnv names an environment variable that is not set, or is not one line of ASCII.',
      );
    }
  }

  /** Any answer will do: not every service has this route. */
  async checkReachable(): Promise<void> {
    const response = await this.fetch(new URL('health', this.endpoint), {}).catch((error) => {
      throw new InputError(
        `task.reward: nothing answers at ${this.endpoint.origin}: ${reasonOf(error)}. Is the service running, and quick enough for scoring.timeoutSeconds?`,
      );
    });
    await response.body?.cancel();
  }

  /** Throws an InputError for a refusal that trying again cannot mend. */
  async call(input: RewardInput, attempt: number, signal?: AbortSignal): Promise<unknown> {
    if (attempt > 0)
      await sleep(Math.min(FIRST_PAUSE_MS * 2 ** (attempt - 1), LONGEST_PAUSE_MS), 0, { signal });
    const { key } = this;
    const secret: Record<string, string> = key
      ? { 'x-api-key': key, authorization: `Bearer ${key}` }
      : {};
    const headers = { 'content-type': 'application/json', ...secret };
    const { status, text } = await this.fetch(this.endpoint, {
      method: 'POST',
      headers,
      body: requestBody(input),
      signal,
    })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch((error) => Promise.reject(new Error(reasonOf(error))));

    if (status === 200) {
      const body = tryParseJson(text) ?? text;
      if (!isRecord(body)) return body;
      // A later server may know more fields.
      return Object.fromEntries(
        Object.entries(body).filter(([field]) => field in resultSchema.shape),
      );
    }
    const said = `it answered ${status}: ${(key ? text.replaceAll(key, '(the key)') : text).slice(0, 300)}`;
    if (status === 429 || status >= 500) throw new Error(said);
    const hint = [401, 403].includes(status)
      ? ' Name the variable that holds its key in apiKeyEnv.'
      : '';
    throw new InputError(`${said}.${hint}`);
  }

  private fetch(url: URL, init: RequestInit): Promise<Response> {
    const deadline = AbortSignal.timeout(1000 * this.timeoutSeconds);
    // A redirect would carry the key to another host.
    return fetch(url, {
      ...init,
      redirect: 'manual',
      signal: init.signal ? AbortSignal.any([init.signal, deadline]) : deadline,
    });
  }
}
