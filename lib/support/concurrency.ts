import { addAbortListener, setMaxListeners } from 'node:events';

/** Stops waiting at an abort, even for an environment that never answers. */
export async function unlessAborted<Result>(
  work: Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  if (!signal) return work;
  let listener: Disposable | undefined;
  const aborted = new Promise<never>((_, reject) => {
    listener = addAbortListener(signal, () => reject(signal.reason));
  });
  try {
    return await Promise.race([work, aborted]);
  } finally {
    listener?.[Symbol.dispose]();
  }
}

/**
 * Runs `work` on every item at once, and gives the results in the items' order. The first failure
 * stops the others, and is thrown once they have stopped.
 */
export async function concurrently<Item, Result>(
  items: readonly Item[],
  signal: AbortSignal | undefined,
  work: (item: Item, index: number, signal: AbortSignal) => Promise<Result>,
): Promise<Result[]> {
  signal?.throwIfAborted();
  const all = new AbortController();
  setMaxListeners(0, all.signal);
  using _ = signal && addAbortListener(signal, () => all.abort(signal.reason));
  const results = await Promise.all(
    items.map((item, index) => work(item, index, all.signal).catch((error) => all.abort(error))),
  );
  all.signal.throwIfAborted();
  return results as Result[];
}

/** As try and finally, but a failure to clean up never hides the failure that led to it. */
export async function withCleanUp<Result>(
  work: () => Promise<Result>,
  cleanUp: () => Promise<void>,
): Promise<Result> {
  const result = await work().catch(async (error) => {
    await cleanUp().catch(() => {});
    throw error;
  });
  await cleanUp();
  return result;
}

/** Stops waiting after `seconds`. The work itself goes on. */
export async function withinSeconds<Result>(
  seconds: number,
  work: Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(
      () => reject(new Error(`it gave no answer in ${seconds} s`)),
      1000 * seconds,
    );
  });
  return unlessAborted(Promise.race([work, late]), signal).finally(() => clearTimeout(timer));
}
