import fs from 'node:fs';
import { failRanks } from '../api/with-ranks';
import { messageOf } from '../types/errors';
import { EXIT } from './command';
import type { Progress } from './progress';

/** npx passes a terminal's Ctrl-C on, so one key press can arrive twice. */
const SAME_KEY_PRESS_MS = 1000;

/** Turns whatever would end the process into an abort, so that a run saves first. */
export function watchProcess(progress: Progress): { signal: AbortSignal; failed(): boolean } {
  const stop = new AbortController();
  let stoppedAt = Infinity;
  let failed = false;

  const onSignal = (name: NodeJS.Signals): void => {
    if (name === 'SIGINT' && performance.now() - stoppedAt > SAME_KEY_PRESS_MS)
      process.exit(EXIT.interrupted);
    if (stoppedAt < Infinity) return;
    stoppedAt = performance.now();
    progress.note('Stopping. Press Ctrl-C again to leave at once.');
    stop.abort();
  };
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, onSignal);
  // Node undoes `nohup`. A run that writes to a file has no need of its terminal.
  process.on('SIGHUP', fs.fstatSync(2).isFile() ? () => {} : onSignal);

  const fail = (message: string): void => {
    progress.fail(message);
    failed = true;
    void failRanks(message).then(() => stop.abort());
  };
  process.once('beforeExit', () =>
    fail("The task's code, such as its environment, returned a promise that never settles."),
  );
  process.on('uncaughtException', (error) => fail(`Uncaught: ${error?.stack ?? messageOf(error)}`));
  // A reader that goes away, as `head` does, is no reason to stop training.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  return { signal: stop.signal, failed: () => failed };
}
