import { nativeCall } from '../native/addon';
import type { Engine, MicroBatch, PassOptions } from '../native/types';
import type { Scores, Sequence } from '../types/tokens';

/**
 * Scores `sequences` a micro-batch at a time, and adds the gradient that each one's derivatives
 * imply. If anything throws, the engine drops every gradient rather than keep a part.
 */
export async function accumulateGradients(
  engine: Engine,
  sequences: readonly Sequence[],
  { signal, ...options }: PassOptions & { signal?: AbortSignal },
  differentiate: (batch: MicroBatch) => Partial<Scores>,
): Promise<void> {
  const microBatches = await nativeCall(engine.openPass(sequences, options));
  try {
    for (let index = 0; index < microBatches; index++) {
      signal?.throwIfAborted();
      const batch = await nativeCall(engine.forward());
      await nativeCall(engine.backward(differentiate(batch)));
    }
  } finally {
    await nativeCall(engine.closePass());
  }
}
