/** A thread in each reward process. It keeps working while a reward loops for ever. */

import { workerData } from 'node:worker_threads';
import { OVER_MEMORY } from './protocol';

const { trainer, maxBytes } = workerData as { trainer: number; maxBytes: number };

setInterval(() => {
  // A trainer that was killed could not stop this process, nor whatever the reward has started.
  if (process.ppid !== trainer) process.kill(-process.pid, 'SIGKILL');
  // Node's own limit covers the heap only, and not Buffers.
  if (process.memoryUsage.rss() > maxBytes) process.kill(process.pid, OVER_MEMORY);
}, 50);
