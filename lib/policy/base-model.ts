import type { ImageOptions } from '../config/schema';
import { addon } from '../native/addon';
import type { Architecture } from '../native/types';
import { InputError } from '../types/errors';
import type { Message } from '../types/message';
import type { Prompt } from '../types/tokens';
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

/** Messages go through the chat template, which brings its own special tokens. A string does not. */
export async function encodePrompt(
  { tokenizer, architecture, imageProcessor }: BaseModel,
  input: string | readonly Message[],
): Promise<Prompt> {
  const isPlain = typeof input === 'string';
  const { text, images } = isPlain ? { text: input, images: [] } : tokenizer.template.render(input);
  if (!imageProcessor || !architecture.vision)
    return { tokens: await tokenizer.encode(text, isPlain) };

  const placeholder = tokenizer.spelling(architecture.vision.placeholder);
  const pieces = text.split(placeholder);
  if (pieces.length !== images.length + 1) {
    throw new InputError(
      `A prompt has ${pieces.length - 1} image placeholders (${placeholder}) for ${images.length} images. ` +
        'Give each image as a part of a message, and keep the placeholder out of the text.',
    );
  }
  const processed = await Promise.all(
    images.map(({ source, place }) => imageProcessor.process(source, place, placeholder)),
  );
  const expanded = pieces.map((piece, index) => piece + (processed[index]?.text ?? '')).join('');
  const tokens = await tokenizer.encode(expanded, isPlain);
  return processed.length > 0
    ? { tokens, images: processed.map(({ image }) => image) }
    : { tokens };
}
