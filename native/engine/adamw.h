#pragma once

#include "engine/moment.h"
#include "model/parameters.h"

namespace thoughtloop {

struct AdamWSettings {
  double learning_rate;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  double max_grad_norm;    // Infinity clips nothing.
  bool eight_bit = false;  // The first step decides. Few parameters stay float32 in any case.
};

double gradient_norm(const Parameters& parameters);

// The optimiser's memory of one set of parameters.
class AdamW {
 public:
  // `norm` is that of the gradients, and must be finite.
  void step(const Parameters& parameters, double norm, const AdamWSettings& settings);

  int64_t steps() const { return steps_; }

  // The moments, under names that start with `prefix`. There are none before the first step.
  NamedTensors state(const std::string& prefix) const;
  static AdamW restore(const Parameters& parameters, int64_t steps, const WeightFiles& files,
                       const std::string& prefix);

  int64_t state_bytes() const { return mean_ ? mean_->bytes() + mean_square_->bytes() : 0; }

 private:
  void start(const Parameters& parameters, bool eight_bit);

  int64_t steps_ = 0;
  std::optional<Moment> mean_;
  std::optional<Moment> mean_square_;
};

}  // namespace thoughtloop
