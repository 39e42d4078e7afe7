/** Rotary frequencies, with the scalings that stretch a model's context. */

import { z } from 'zod';
import { validate } from '../config/validate';
import { InputError } from '../types/errors';

export interface Rope {
  ropeFrequencies: Float32Array;
  /** Multiplies the rotated queries and keys. */
  ropeScale: number;
  context: number;
}

const positive = z.number().positive();
const stretch = { factor: positive, original_max_position_embeddings: positive };

const common = z.object({
  rope_theta: positive,
  rope_type: z.string(),
  partial_rotary_factor: z.literal(1).nullish(),
});
const llama3 = z.object({ ...stretch, low_freq_factor: positive, high_freq_factor: positive });
const yarn = z.object({
  ...stretch,
  factor: positive.nullish(),
  attention_factor: positive.nullish(),
  mscale: z.number().nullish(),
  mscale_all_dim: z.number().nullish(),
  beta_fast: positive.nullish(),
  beta_slow: positive.nullish(),
  truncate: z.boolean().default(true),
});

const toShare = (value: number): number => Math.min(1, Math.max(0, value));

/** `parameters` is in the shape of transformers 5's `rope_parameters`. */
export function resolveRope(
  parameters: object,
  headDim: number,
  context: number,
  file: string,
): Rope {
  const { rope_theta: theta, rope_type: type } = validate(common, parameters, file);
  const given = { original_max_position_embeddings: context, ...parameters };

  // Each scaling slows some share of each frequency by `factor`.
  const slowed = (factor: number, share: (frequency: number, pair: number) => number) =>
    Float32Array.from({ length: headDim / 2 }, (_, pair) => {
      // Rounded as transformers rounds it: a far position multiplies any difference.
      const frequency = Math.fround(1 / Math.fround(theta ** Math.fround((2 * pair) / headDim)));
      return frequency * (1 + share(frequency, pair) * (1 / factor - 1));
    });

  switch (type) {
    case 'default':
    case 'mrope':
      return { ropeFrequencies: slowed(1, () => 0), ropeScale: 1, context };
    case 'linear': {
      const { factor } = validate(z.object(stretch), given, file);
      return { ropeFrequencies: slowed(factor, () => 1), ropeScale: 1, context };
    }
    case 'llama3': {
      const p = validate(llama3, given, file);
      const turns = (frequency: number) =>
        (p.original_max_position_embeddings * frequency) / (2 * Math.PI);
      const share = (frequency: number) =>
        toShare((p.high_freq_factor - turns(frequency)) / (p.high_freq_factor - p.low_freq_factor));
      return { ropeFrequencies: slowed(p.factor, share), ropeScale: 1, context };
    }
    case 'yarn': {
      const p = validate(yarn, given, file);
      const original = p.original_max_position_embeddings;
      const factor = p.factor ?? context / original;
      const pairThatTurns = (times: number, round: (pair: number) => number): number => {
        const pair = (headDim * Math.log(original / (times * 2 * Math.PI))) / (2 * Math.log(theta));
        return p.truncate ? round(pair) : pair;
      };
      const first = Math.max(0, pairThatTurns(p.beta_fast ?? 32, Math.floor));
      const last = Math.min(headDim - 1, pairThatTurns(p.beta_slow ?? 1, Math.ceil));
      const gain = (weight: number): number => 1 + 0.1 * weight * Math.log(Math.max(1, factor));
      return {
        ropeFrequencies: slowed(factor, (_, pair) =>
          toShare((pair - first) / (last - first || 0.001)),
        ),
        ropeScale:
          p.attention_factor ??
          (p.mscale && p.mscale_all_dim ? gain(p.mscale) / gain(p.mscale_all_dim) : gain(1)),
        context: Math.max(context, Math.floor(original * factor)),
      };
    }
    default:
      throw new InputError(
        `${file}: the RoPE type "${type}" is not supported. Use a model with default, linear, llama3 or yarn.`,
      );
  }
}

/** Which of a position's time, row and column each frequency turns with. */
export function ropeAxes(
  headDim: number,
  mrope?: { sections: number[]; interleaved: boolean },
): Int32Array {
  const [time = headDim / 2, row = 0] = mrope?.sections ?? [];
  return Int32Array.from({ length: headDim / 2 }, (_, pair) => {
    if (mrope?.interleaved) return pair < 3 * (mrope.sections[pair % 3] as number) ? pair % 3 : 0;
    return Number(pair >= time) + Number(pair >= time + row);
  });
}
