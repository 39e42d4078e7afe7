#pragma once

// Generalised advantage estimation at two levels: over an environment's steps, and within each
// step over the tokens that the model wrote. The CPU and the CUDA kernel both run this recursion.

#include <cstdint>

#include "kernels/cuda/anywhere.h"

namespace thoughtloop {

struct GaeSettings {
  double gamma;
  double lambda;
  double token_gamma;
  double token_lambda;
  bool trace_across_steps;  // False links steps by their values alone.
  bool bi_level;            // True values a step by its last token instead of its first.
};

enum class StepEnd : uint8_t {
  kContinues,   // The next step in the arrays follows this one.
  kTerminated,  // Nothing follows.
  kCut,         // By a time limit or the rollout's end: `bootstraps` values what would follow.
};

struct GaeArrays {
  const int64_t* token_ends;  // Per step, as are the next three.
  const double* rewards;
  const StepEnd* ends;
  const double* bootstraps;
  const double* values;  // Per token, as are the two results.
  double* advantages;
  double* returns;
};

// If an episode ends at `step`, walks back through it.
THOUGHTLOOP_ANYWHERE inline void walk_episode(GaeArrays in, GaeSettings s, int64_t step) {
  if (in.ends[step] == StepEnd::kContinues) return;
  const double* values = in.values;
  double* advantages = in.advantages;
  double next_value = in.ends[step] == StepEnd::kCut ? in.bootstraps[step] : 0;
  double next_advantage = 0;
  do {
    const int64_t first = step > 0 ? in.token_ends[step - 1] : 0, last = in.token_ends[step] - 1;
    advantages[last] = in.rewards[step] + s.gamma * next_value - values[last] +
                       s.gamma * s.lambda * next_advantage;
    for (int64_t j = last - 1; j >= first; --j) {
      advantages[j] = s.token_gamma * values[j + 1] - values[j] +
                      s.token_gamma * s.token_lambda * advantages[j + 1];
    }
    for (int64_t j = first; j <= last; ++j) in.returns[j] = advantages[j] + values[j];
    next_value = values[s.bi_level ? last : first];
    next_advantage = s.trace_across_steps ? advantages[s.bi_level ? last : first] : 0;
  } while (--step >= 0 && in.ends[step] == StepEnd::kContinues);
}

}  // namespace thoughtloop
