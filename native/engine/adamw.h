#pragma once

#include "model/parameters.h"

namespace thoughtloop {

struct AdamWSettings {
  double learning_rate;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  double max_grad_norm;  // Infinity clips nothing.
};

double gradient_norm(const Parameters& parameters);

// The optimiser's memory of one set of parameters.
class AdamW {
 public:
  // `norm` is that of the gradients, and must be finite.
  void step(const Parameters& parameters, double norm, const AdamWSettings& settings);

 private:
  int64_t steps_ = 0;
  at::Tensor mean_;
  at::Tensor mean_square_;
};

}  // namespace thoughtloop
