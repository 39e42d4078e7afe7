import type { ImageOptions } from '../config/schema';
import { addon } from '../native/addon';
import type { Architecture, Quantization } from '../native/types';
import { InputError } from '../types/errors';
import type { Adaptable } from './adapter-modules';
import { readModelConfig } from './architecture';
import { type FetchOptions, type ModelFiles, openModelFiles, requireFile } from './model-files';
import { Tokenizer } from './tokenizer';
import { type ImageProcessor, openImageProcessor } from './vision/image-processor';

/** All of a model but its weights: enough to check a task against it quickly. */
export interface BaseModel {
  files: ModelFiles;
  architecture: Architecture;
  tokenizer: Tokenizer;
  imageProcessor?: ImageProcessor;
  /** What is to be done to the linear layers as they load. */
  quantization?: Quantization;
}

export async function openBaseModel(
  model: string,
  {
    images = {},
    quantization: wanted,
    ...fetching
  }: FetchOptions & { images?: ImageOptions; quantization?: Quantization },
): Promise<BaseModel> {
  const files = await openModelFiles(model, fetching);
  const remedy =
    "Give a model in Hugging Face's format. A trained adapter is loaded beside its base model.";
  const config = readModelConfig(await requireFile(files, 'config.json', remedy));
  if (wanted && config.quantization && wanted !== config.quantization)
    throw new InputError(
      `quantization is ${wanted}, but ${files.name} was saved in ${config.quantization}. Leave the key out.`,
    );
  const quantization = config.quantization ? undefined : wanted;
  const tokenizer = await Tokenizer.open(files, config);
  if (!config.tower) {
    if (Object.keys(images).length > 0)
      throw new InputError(`${files.name} reads no images. Remove the images settings.`);
    return { files, architecture: config.architecture, tokenizer, quantization };
  }
  const imageProcessor = await openImageProcessor(files, config.tower.shape, images);
  const vision = { ...config.tower.shape, ...imageProcessor.format };
  return {
    files,
    architecture: { ...config.architecture, vision },
    tokenizer,
    imageProcessor,
    quantization,
  };
}

export function adaptable({ architecture }: BaseModel): Adaptable {
  try {
    const modules = addon().linearModules({ ...architecture, dtype: 'float32', device: 'cpu' });
    return { modules, root: architecture.root };
  } catch (error) {
    throw error instanceof RangeError ? new InputError(error.message) : error;
  }
}
