/** One model's place in the cache that Python's huggingface_hub uses, so neither downloads twice. */

import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { resolvePath } from '../../config/files';

function hfHome(): string {
  const caches = process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache');
  return resolvePath(process.env.HF_HOME || path.join(caches, 'huggingface'));
}

export function hubCacheFolder(): string {
  const { HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE } = process.env;
  return resolvePath(HF_HUB_CACHE || HUGGINGFACE_HUB_CACHE || path.join(hfHome(), 'hub'));
}

/** HF_TOKEN, or else the token that `hf auth login` saved. */
export function hubToken(): string | undefined {
  const file = process.env.HF_TOKEN_PATH || path.join(hfHome(), 'token');
  const token = process.env.HF_TOKEN || (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '');
  return token.trim() || undefined;
}

export const isCommit = (revision: string): boolean => /^[0-9a-f]{40}$/.test(revision);

/** Makes `file` under another name first, so that no reader ever sees a part of it. */
export async function putInPlace(
  file: string,
  make: (partial: string) => void | Promise<void>,
): Promise<void> {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  const partial = `${file}.${randomUUID()}.incomplete`;
  try {
    await make(partial);
    fs.renameSync(partial, file);
  } finally {
    fs.rmSync(partial, { force: true });
  }
}

export class CachedModel {
  private readonly folder: string;

  constructor(id: string) {
    this.folder = path.join(hubCacheFolder(), `models--${id.replace('/', '--')}`);
  }

  blob(digest: string): string {
    return path.join(this.folder, 'blobs', digest);
  }

  snapshot(commit: string): string {
    return path.join(this.folder, 'snapshots', commit);
  }

  /** The commit that a revision meant when it was last fetched, if its files are here. */
  commitOf(revision: string): string | undefined {
    const ref = path.join(this.folder, 'refs', revision);
    const commit = fs.existsSync(ref) ? fs.readFileSync(ref, 'utf8').trim() : revision;
    return isCommit(commit) && fs.existsSync(this.snapshot(commit)) ? commit : undefined;
  }

  async setRef(revision: string, commit: string): Promise<void> {
    if (this.commitOf(revision) === commit) return;
    const ref = path.join(this.folder, 'refs', revision);
    await putInPlace(ref, (partial) => fs.writeFileSync(partial, commit));
  }

  async link(file: string, digest: string): Promise<void> {
    const target = path.relative(path.dirname(file), this.blob(digest));
    await putInPlace(file, (partial) => fs.symlinkSync(target, partial));
  }
}
