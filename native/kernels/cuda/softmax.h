#pragma once

// A block for each row of logits. Sampling and scoring share this, so that they speak of the same
// distribution. A masked logit is -infinity and must add 0, not NaN.

#include "kernels/cuda/block.h"

namespace thoughtloop::cuda {
namespace {

// As wide as a block can be: there are few rows, and a vocabulary is long.
using LogitRow = Block<1024>;

struct Softmax {
  THOUGHTLOOP_ANYWHERE float log_prob(float logit) const {
    return (logit - peak) / temperature - log_sum;
  }

  float peak;  // The largest logit.
  float temperature;
  float log_sum;  // ln sum exp((logit - peak) / temperature)
  float entropy;
};

THOUGHTLOOP_ANYWHERE Softmax softmax(const float* logits, int size, float temperature,
                                     LogitRow block) {
  struct Sums {
    float weights, weighted;
  };
  const float peak = block.largest(size, [=](int i) { return logits[i]; });
  const Sums sums = block.reduce(
      size, Sums{0, 0},
      [=](int i) {
        const float z = (logits[i] - peak) / temperature, weight = expf(z);
        return Sums{weight, weight > 0 ? weight * z : 0};
      },
      [](Sums a, Sums b) { return Sums{a.weights + b.weights, a.weighted + b.weighted}; });
  const float log_sum = logf(sums.weights);
  return {peak, temperature, log_sum, log_sum - sums.weighted / sums.weights};
}

}  // namespace
}  // namespace thoughtloop::cuda
