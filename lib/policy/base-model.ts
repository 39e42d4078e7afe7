import type { Architecture } from '../native/types';
import { readModelConfig } from './architecture';
import { type FetchOptions, type ModelFiles, openModelFiles, requireFile } from './model-files';
import { Tokenizer } from './tokenizer';

/** All of a model but its weights: enough to check a task against it quickly. */
export interface BaseModel {
  files: ModelFiles;
  architecture: Architecture;
  tokenizer: Tokenizer;
}

export async function openBaseModel(model: string, options: FetchOptions): Promise<BaseModel> {
  const files = await openModelFiles(model, options);
  const remedy =
    "Give a model in Hugging Face's format. A trained adapter is loaded beside its base model.";
  const config = readModelConfig(await requireFile(files, 'config.json', remedy));
  return {
    files,
    architecture: config.architecture,
    tokenizer: await Tokenizer.open(files, config),
  };
}
