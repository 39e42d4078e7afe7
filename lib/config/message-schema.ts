import { z } from 'zod';
import { isRecord } from '../support/plain';
import type { ImageSource } from '../types/message';
import { rule } from './validate';

const isBytes = (value: unknown): boolean =>
  value instanceof Uint8Array || value instanceof Uint8ClampedArray;

export const imageSource = z.custom<ImageSource>(
  (value) =>
    typeof value === 'string' ||
    value instanceof Uint8Array ||
    isBytes((value as { data?: unknown })?.data),
  'must be a path, a data URL, the bytes of a file, or { data: a Uint8Array, width, height }',
);

const part = z.discriminatedUnion(
  'type',
  [
    z.object({ type: z.literal('text'), text: z.string() }),
    z.object({ type: z.literal('image'), image: imageSource }),
    z.object({ type: z.literal('image_url'), image_url: z.object({ url: z.string() }) }),
  ],
  "must be 'text', 'image' or 'image_url'",
);

const content = z.preprocess(
  (given) => (typeof given === 'string' ? [{ type: 'text', text: given }] : (given ?? [])),
  z.array(part, 'must be a string or a list of parts'),
);

const call = z.looseObject({ name: z.string() });

/** Gives the content as a list of parts. */
export const message = z
  .looseObject({
    role: z.string().min(1),
    content: content.optional(),
    tool_calls: z.array(z.looseObject({ function: call.optional() })).nullish(),
    function_call: call.nullish(),
  })
  .refine(
    (given) => given.content !== undefined || given.tool_calls || given.function_call,
    rule('is missing', 'content'),
  );

export const toolSchema = z.object({
  name: z.string().min(1),
  description: z.string().optional(),
  parameters: z.custom<object>(isRecord, 'must be a JSON schema').optional(),
});
