#pragma once

// GAE for a batch of episodes. The recursion is in gae_walk.h.

#include <c10/core/Device.h>

#include <vector>

#include "kernels/gae_walk.h"

namespace thoughtloop {

// Steps of any number of episodes, each episode's in order.
struct GaeInput {
  std::vector<double> values;    // Per token.
  std::vector<int32_t> lengths;  // Per step, as are the rest.
  std::vector<double> rewards;
  std::vector<StepEnd> ends;
  std::vector<double> bootstraps;
};

// Per token.
struct GaeOutput {
  std::vector<double> advantages;
  std::vector<double> returns;
};

GaeOutput gae(const GaeInput& input, const GaeSettings& settings, c10::Device device);

}  // namespace thoughtloop
