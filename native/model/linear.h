#pragma once

#include "model/adapter.h"

namespace thoughtloop {

// A module's weight as the checkpoint quantised it, or else as the config asks. Empty for neither.
std::optional<Quantised> quantised_weight(const DecoderConfig& config, const WeightSource& source,
                                          const std::string& name, at::IntArrayRef shape);

// A frozen linear map, plus whatever adapter the caller brings. It has no weight gradient.
class Linear {
 public:
  Linear(const DecoderConfig& config, const ProjectionShape& shape, const WeightSource& source);

  // x W^T + bias + residual. `low` receives what `backward` needs of the adapter.
  at::Tensor forward(const at::Tensor& x, const LinearAdapter* adapter, at::Tensor& low,
                     const at::Tensor& residual = {}) const;

  // The gradient of `x`.
  at::Tensor backward(const at::Tensor& x, const LinearAdapter* adapter, const at::Tensor& low,
                      const at::Tensor& y_grad) const;

  int64_t weight_bytes() const { return weight_.bytes(); }

 private:
  PackedWeight weight_;
  at::Tensor bias_;
};

}  // namespace thoughtloop
