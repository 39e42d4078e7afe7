import type { ImageOptions } from '../config/schema';
import { addon } from '../native/addon';
import type { Architecture } from '../native/types';
import { InputError } from '../types/errors';
import { readModelConfig } from './architecture';
import type { Adaptable } from './lora-config';
import { type FetchOptions, type ModelFiles, openModelFiles, requireFile } from './model-files';
import { Tokenizer } from './tokenizer';
import { type ImageProcessor, openImageProcessor } from './vision/image-processor';

/** All of a model but its weights: enough to check a task against it quickly. */
export interface BaseModel {
  files: ModelFiles;
  architecture: Architecture;
  tokenizer: Tokenizer;
  imageProcessor?: ImageProcessor;
}

export async function openBaseModel(
  model: string,
  { images = {}, ...fetching }: FetchOptions & { images?: ImageOptions },
): Promise<BaseModel> {
  const files = await openModelFiles(model, fetching);
  const remedy =
    "Give a model in Hugging Face's format. A trained adapter is loaded beside its base model.";
  const config = readModelConfig(await requireFile(files, 'config.json', remedy));
  const tokenizer = await Tokenizer.open(files, config);
  if (!config.tower) {
    if (Object.keys(images).length > 0)
      throw new InputError(`${files.name} reads no images. Remove the images settings.`);
    return { files, architecture: config.architecture, tokenizer };
  }
  const imageProcessor = await openImageProcessor(files, config.tower.shape, images);
  const vision = { ...config.tower.shape, ...imageProcessor.format };
  return { files, architecture: { ...config.architecture, vision }, tokenizer, imageProcessor };
}

export function adaptable({ architecture }: BaseModel): Adaptable {
  try {
    const modules = addon().linearModules({ ...architecture, dtype: 'float32', device: 'cpu' });
    return { modules, root: architecture.root };
  } catch (error) {
    throw error instanceof RangeError ? new InputError(error.message) : error;
  }
}
