#pragma once

#include "kernels/cuda/jobs.h"
#include "model/weight_files.h"

namespace thoughtloop {

// One of Adam's running means. In 8 bits it is a code for each number and the largest magnitude of
// each block of 256, with bitsandbytes' codebooks.
class Moment {
 public:
  static constexpr int64_t kBlock = cuda::kMomentBlock;

  Moment(int64_t count, at::Device device, bool eight_bit, bool is_signed);

  // In float32. `first` is a multiple of the block, and a change must be written back.
  at::Tensor read(int64_t first, int64_t count) const;
  void write(int64_t first, const at::Tensor& numbers);

  bool is_eight_bit() const { return codebook_.defined(); }
  cuda::MomentCodes codes() const;

  // The tensors themselves, under names that start with `prefix`.
  NamedTensors state(const std::string& prefix) const;

  int64_t bytes() const { return numbers_.nbytes() + (largest_.defined() ? largest_.nbytes() : 0); }

 private:
  at::Tensor numbers_;  // Or their codes, padded to whole blocks.
  at::Tensor largest_;
  at::Tensor codebook_;
  int64_t code_of_zero_;
};

}  // namespace thoughtloop
