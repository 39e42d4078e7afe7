#pragma once

// Weights in 8 and 4 bits, as bitsandbytes makes them.

#include <ATen/ATen.h>

namespace thoughtloop {

enum class Quantisation { kNone, kInt8, kNf4 };

// A matrix [outputs, inputs] with a code for each weight, and a scale for each run of a row.
struct Quantised {
  at::Tensor codes;     // int8; or uint8, each below 16.
  at::Tensor scales;    // [outputs, runs]
  at::Tensor codebook;  // [16], or undefined where a code stands for itself.

  at::Tensor dequantise() const;
};

Quantised quantise(const at::Tensor& weight, Quantisation how);

// From bitsandbytes' `weight` and `SCB`, which is each row's largest magnitude.
Quantised from_int8(const at::Tensor& codes, const at::Tensor& largest);

// From bitsandbytes' codes, one to a byte, and the largest magnitude in each block. Its blocks run
// through the flattened matrix, and so may cross from one row to the next.
Quantised from_blocks(const at::Tensor& codes, const at::Tensor& largest, int64_t block_size,
                      const at::Tensor& codebook);

// Two codes to a byte along the last axis, the first in the high half; and back.
at::Tensor join_nibbles(const at::Tensor& codes);
at::Tensor split_nibbles(const at::Tensor& bytes, int64_t count);

// The index of the nearest of the sorted `codebook`, in uint8.
at::Tensor nearest_code(const at::Tensor& values, const at::Tensor& codebook);

}  // namespace thoughtloop
