import { addon, nativeCall } from '../native/addon';
import type { Device, Dtype } from '../native/types';
import { InputError } from '../types/errors';

export interface Placement {
  dtype: Dtype;
  device: Device;
}

/** Resolves `auto`: a GPU if there is one, and bf16 where the hardware has it. */
export async function choosePlacement(wanted: {
  dtype: Dtype | 'auto';
  device: Device | 'auto';
}): Promise<Placement> {
  const { gpus, cpuHasBf16 } = await nativeCall(addon().describe());
  if (wanted.device === 'cuda' && gpus === 0) {
    throw new InputError(
      "device is 'cuda', but LibTorch sees no GPU. Use 'cpu', or run `thoughtloop doctor`.",
    );
  }
  const device = wanted.device === 'auto' ? (gpus > 0 ? 'cuda' : 'cpu') : wanted.device;
  const fastest = device === 'cuda' || cpuHasBf16 ? 'bfloat16' : 'float32';
  return { device, dtype: wanted.dtype === 'auto' ? fastest : wanted.dtype };
}
