import type { Policy } from '../policy/policy';
import type { Episode } from '../types/episode';

/** The lines of episodes.jsonl for one training step. */
export function episodeRecords(
  step: number,
  episodes: readonly Episode[],
  policy: Policy,
): Promise<object[]> {
  const record = async ({ steps, terminated, outcome }: Episode): Promise<object> => ({
    step,
    end: terminated ? 'terminated' : outcome ? 'truncated' : 'continues',
    ...outcome,
    steps: await Promise.all(
      steps.map(async ({ prompt, sample, reward }) => ({
        prompt: await policy.decode(prompt.tokens),
        images: prompt.images?.map(({ digest }) => Buffer.from(digest).toString('hex')),
        reply: sample.text,
        stopReason: sample.stopReason,
        reward,
      })),
    ),
  });
  return Promise.all(episodes.map(record));
}
