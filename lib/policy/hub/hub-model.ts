/**
 * A model on the Hugging Face hub. The client library only lists it: its own downloads have no
 * checksum, and fail on read-only mirrors.
 */

import fs from 'node:fs';
import path from 'node:path';
import { listFiles, modelInfo } from '@huggingface/hub';
import { InputError, messageOf } from '../../types/errors';
import type { FetchOptions, ModelFiles } from '../model-files';
import { CachedModel, hubToken, isCommit } from './cache';
import { download, Refusal, type RemoteFile } from './download';

const LISTING_TIMEOUT_MS = 30_000;

interface Listing {
  commit: string;
  files: Map<string, RemoteFile>;
}

async function list(id: string, revision: string, signal?: AbortSignal): Promise<Listing> {
  const hubUrl = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  const deadline = AbortSignal.timeout(LISTING_TIMEOUT_MS);
  const stop = signal ? AbortSignal.any([deadline, signal]) : deadline;
  const timedFetch: typeof fetch = (url, init) => fetch(url, { ...init, signal: stop });
  const access = { hubUrl, accessToken: hubToken(), fetch: timedFetch };
  const commit = isCommit(revision)
    ? revision
    : (await modelInfo({ ...access, name: id, revision, additionalFields: ['sha'] })).sha;
  if (!isCommit(commit)) throw new Error('it named no commit');

  const files = new Map<string, RemoteFile>();
  for await (const entry of listFiles({
    ...access,
    repo: { type: 'model', name: id },
    revision: commit,
  })) {
    const digest = entry.lfs?.oid ?? entry.oid ?? '';
    // Both become paths in the cache.
    if (entry.type !== 'file' || entry.path.includes('/') || !/^[0-9a-f]{40,64}$/.test(digest))
      continue;
    const url = `${hubUrl}/${id}/resolve/${commit}/${encodeURIComponent(entry.path)}`;
    files.set(entry.path, { url, size: entry.size, digest });
  }
  return { commit, files };
}

function explain(id: string, revision: string, cause: unknown): Error {
  const { statusCode } = cause as { statusCode?: number };
  if (statusCode === 401 || statusCode === 403 || statusCode === 404) {
    return new InputError(
      `Cannot get the model ${id}${revision === 'main' ? '' : ` at ${revision}`}: there is no such ` +
        `folder, and the hub answered ${statusCode}. Check the spelling. For a private or gated ` +
        'model, accept its terms on the hub and set HF_TOKEN.',
      { cause },
    );
  }
  return new Error(
    `${id} is not in the cache, and asking the hub failed: ${messageOf(cause)}. ` +
      'Check the network, HF_ENDPOINT and HF_TOKEN, or give a folder that holds the model.',
    { cause },
  );
}

function cachedFiles(id: string, cache: CachedModel, commit: string): ModelFiles {
  return {
    name: id,
    commit,
    whenMissing: ' Only the cache was searched: run once with the network to complete it.',
    async find(name) {
      const file = path.join(cache.snapshot(commit), name);
      return fs.existsSync(file) ? file : undefined;
    },
  };
}

export async function openHubModel(id: string, options: FetchOptions): Promise<ModelFiles> {
  const { revision = 'main', signal, onDownload } = options;
  const cache = new CachedModel(id);
  const cached = cache.commitOf(revision);
  if (/^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? '')) {
    if (cached) return cachedFiles(id, cache, cached);
    throw new InputError(
      `${id} is not in the cache, and HF_HUB_OFFLINE is set. Unset it to download.`,
    );
  }

  let listing: Listing;
  try {
    listing = await list(id, revision, signal);
  } catch (error) {
    signal?.throwIfAborted();
    if (cached) return cachedFiles(id, cache, cached);
    throw explain(id, revision, error);
  }
  const { commit, files } = listing;
  const isWhole = (file: string, { size }: RemoteFile): boolean =>
    fs.statSync(file, { throwIfNoEntry: false })?.size === size;
  return {
    name: id,
    commit,
    async find(name) {
      const remote = files.get(name);
      if (!remote) return undefined;
      const file = path.join(cache.snapshot(commit), name);
      if (!isWhole(file, remote)) {
        const blob = cache.blob(remote.digest);
        const onBytes = (received: number) =>
          onDownload?.({ file: name, received, size: remote.size });
        if (!isWhole(blob, remote)) {
          await download(remote, blob, { token: hubToken(), signal, onBytes }).catch((error) => {
            throw error instanceof Refusal ? explain(id, revision, error) : error;
          });
        }
        await cache.link(file, remote.digest);
      }
      await cache.setRef(revision, commit);
      return file;
    },
  };
}
