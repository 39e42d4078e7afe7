#include "engine/adamw.h"
#include "model/oft.h"
#include "test/harness.h"

namespace thoughtloop::test {

TEST(oft_turns_the_published_vector_by_each_formula) {
  const auto turned = [](std::optional<std::vector<float>> series) {
    Parameters parameters(3, at::kCPU);
    const Oft oft({3, false, {{"m", 3}}}, {{"m", {3, 0, false, series}}}, parameters);
    parameters.values.copy_(at::tensor({0.1F, 0.2F, 0.3F}));
    oft.refresh();
    at::Tensor low;
    return oft.forward({at::eye(3), at::kFloat, at::kCPU},
                       at::tensor({1.0F, 2.0F, 3.0F}).view({1, 3}), {}, low)[0];
  };
  EXPECT_CLOSE(turned({{2, 2, 2, 1}}), at::tensor({-0.5248F, 0.0288F, 3.632F}), 1e-6);
  EXPECT_CLOSE(turned({{2, 2, 2, 2}}), at::tensor({-0.5136F, 0.0736F, 3.688F}), 1e-6);
  EXPECT_CLOSE(turned(std::nullopt), at::tensor({2.263158F, 2.842105F, 0.894737F}), 1e-6);
}

TEST(eight_bit_adamw_tracks_float32_in_a_quarter_of_the_state) {
  const int64_t count = (1 << 17) + 1000;
  const auto goal = at::randn({count});
  Parameters exact(count, at::kCPU), small(count, at::kCPU);
  AdamW exact_state, small_state;
  for (int step = 0; step < 30; ++step) {
    const auto noise = at::randn({count});
    for (Parameters* each : {&exact, &small}) each->grads.copy_(each->values - goal + noise);
    exact_state.step(exact, 1, {0.02, 0.9, 0.999, 1e-8, 0.01, INFINITY, false});
    small_state.step(small, 1, {0.02, 0.9, 0.999, 1e-8, 0.01, INFINITY, true});
  }
  const double gap = ((small.values - exact.values).norm() / exact.values.norm()).item<double>();
  EXPECT(gap > 0 && gap < 0.05);
  EXPECT(small_state.state_bytes() < 0.26 * exact_state.state_bytes());
}

TEST(eight_bit_moments_have_the_published_ends_and_keep_a_sign) {
  Moment mean(3, at::kCPU, true, true);
  mean.write(0, at::tensor({-2.0F, -1e-12F, 0.0F}));
  const auto kept = to_vector<float>(mean.read(0, 3));
  EXPECT(kept[0] == 2 * -0.99296875F && kept[1] < 0 && kept[2] == 0);
}

}  // namespace thoughtloop::test
