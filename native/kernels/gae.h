#pragma once

// Generalised advantage estimation at two levels: over an environment's steps, and within each
// step over the tokens that the model wrote.

#include <cstdint>
#include <vector>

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

GaeOutput gae(const GaeInput& input, const GaeSettings& settings);

}  // namespace thoughtloop
