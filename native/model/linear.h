#pragma once

#include "kernels/packed_weight.h"
#include "model/lora.h"

namespace thoughtloop {

// A frozen linear map, plus whatever adapter the caller brings. It has no weight gradient.
class Linear {
 public:
  Linear(const DecoderConfig& config, const ProjectionShape& shape, const WeightSource& source);

  // x W^T + bias + residual. `low` receives what `backward` needs of the adapter.
  at::Tensor forward(const at::Tensor& x, const Lora* lora, at::Tensor& low,
                     const at::Tensor& residual = {}) const;

  void prepare_backward() { weight_.prepare_backward(); }

  // The gradient of `x`.
  at::Tensor backward(const at::Tensor& x, const Lora* lora, const at::Tensor& low,
                      const at::Tensor& y_grad) const;

 private:
  PackedWeight weight_;
  at::Tensor bias_;
};

}  // namespace thoughtloop
