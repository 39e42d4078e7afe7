import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../../types/errors';
import { putInPlace } from './cache';

const ATTEMPTS = 3;

export interface RemoteFile {
  url: string;
  size: number;
  /** SHA-256 of a large file; git's blob id of a small one. */
  digest: string;
}

export interface DownloadOptions {
  token?: string;
  signal?: AbortSignal;
  onBytes(received: number): void;
}

/** The server said no, and would say so again. */
export class Refusal extends Error {
  constructor(readonly statusCode: number) {
    super(`the server answered ${statusCode}`);
  }
}

async function attempt(remote: RemoteFile, to: string, options: DownloadOptions): Promise<void> {
  const { token, signal, onBytes } = options;
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  const { ok, status, body } = await fetch(remote.url, { headers, signal });
  if (!ok || !body) {
    await body?.cancel();
    throw status < 500 && status !== 429 ? new Refusal(status) : new Error(`it answered ${status}`);
  }
  const hash =
    remote.digest.length === 64
      ? createHash('sha256')
      : createHash('sha1').update(`blob ${remote.size}\0`);
  async function* measured(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    let received = 0;
    for await (const chunk of chunks) {
      received += chunk.length;
      if (received > remote.size) throw new Error('it is longer than the hub listed');
      hash.update(chunk);
      onBytes(received);
      yield chunk;
    }
  }
  await pipeline(measured(body), fs.createWriteStream(to));
  if (hash.digest('hex') !== remote.digest) throw new Error('its checksum is wrong');
}

/** `file` appears only once it is whole and its checksum is right. */
export async function download(
  remote: RemoteFile,
  file: string,
  options: DownloadOptions,
): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return await putInPlace(file, (partial) => attempt(remote, partial, options));
    } catch (cause) {
      options.signal?.throwIfAborted();
      if (cause instanceof Refusal) throw cause;
      if (tries < ATTEMPTS) continue;
      throw new Error(
        `Could not download ${remote.url} in ${ATTEMPTS} tries: ${messageOf(cause)}. ` +
          'Check the network and the free disk space, then try again.',
        { cause },
      );
    }
  }
}
