#include "kernels/gae.h"

#include <numeric>

#include "kernels/dispatch.h"

namespace thoughtloop {
namespace {

void check(const GaeInput& in) {
  const size_t steps = in.lengths.size();
  TORCH_CHECK_VALUE(
      in.rewards.size() == steps && in.ends.size() == steps && in.bootstraps.size() == steps,
      "gae: lengths has ", steps, " steps, so every other per-step array needs as many.");
  for (size_t step = 0; step < steps; ++step) {
    TORCH_CHECK_VALUE(in.lengths[step] > 0, "gae: step ", step, " needs at least one token.");
    TORCH_CHECK_VALUE(in.ends[step] <= StepEnd::kCut, "gae: step ", step,
                      " has an unknown ending.");
  }
  const auto tokens = std::accumulate(in.lengths.begin(), in.lengths.end(), size_t{0});
  TORCH_CHECK_VALUE(tokens == in.values.size(), "gae: the steps have ", tokens,
                    " tokens, but there are ", in.values.size(), " values.");
  TORCH_CHECK_VALUE(
      steps == 0 || in.ends.back() != StepEnd::kContinues,
      "gae: nothing follows the last step, so it must be terminated or have a next value.");
}

// Walks back through one episode, from `step`, whose tokens end at `end`.
void walk_episode(const GaeInput& in, const GaeSettings& s, int64_t step, int64_t end,
                  GaeOutput& out) {
  const auto& values = in.values;
  auto& advantages = out.advantages;
  double next_value = in.ends[step] == StepEnd::kCut ? in.bootstraps[step] : 0;
  double next_advantage = 0;
  do {
    const int64_t first = end - in.lengths[step], last = end - 1;
    advantages[last] = in.rewards[step] + s.gamma * next_value - values[last] +
                       s.gamma * s.lambda * next_advantage;
    for (int64_t j = last - 1; j >= first; --j) {
      advantages[j] = s.token_gamma * values[j + 1] - values[j] +
                      s.token_gamma * s.token_lambda * advantages[j + 1];
    }
    for (int64_t j = first; j <= last; ++j) out.returns[j] = advantages[j] + values[j];
    next_value = values[s.bi_level ? last : first];
    next_advantage = s.trace_across_steps ? advantages[s.bi_level ? last : first] : 0;
    end = first;
  } while (--step >= 0 && in.ends[step] == StepEnd::kContinues);
}

}  // namespace

GaeOutput gae(const GaeInput& input, const GaeSettings& settings) {
  check(input);
  std::vector<int64_t> token_ends(input.lengths.size());
  std::inclusive_scan(input.lengths.begin(), input.lengths.end(), token_ends.begin(), std::plus{},
                      int64_t{0});
  GaeOutput output{std::vector<double>(input.values.size()),
                   std::vector<double>(input.values.size())};
  at::parallel_for(0, std::ssize(token_ends), 1024, [&](int64_t first, int64_t last) {
    for (int64_t step = first; step < last; ++step) {
      if (input.ends[step] == StepEnd::kContinues) continue;
      walk_episode(input, settings, step, token_ends[step], output);
    }
  });
  return output;
}

}  // namespace thoughtloop
