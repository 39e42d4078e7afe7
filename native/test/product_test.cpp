#include "kernels/matmul.h"
#include "kernels/packed_weight.h"
#include "test/harness.h"

namespace thoughtloop::test {

TEST(packed_products_match_mm_on_odd_shapes) {
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t rows = between(1, trial % 3 ? 30 : 320), outputs = between(1, 130);
    const int64_t inputs = between(1, trial % 4 ? 70 : 1700);
    const auto weight = at::randn({outputs, inputs}).to(trial % 2 ? at::kBFloat16 : at::kFloat);
    const auto exact = weight.to(at::kFloat);
    const auto x = at::randn({rows, inputs + 3}).narrow(1, 1, inputs);
    const auto y = at::randn({rows, outputs}), bias = at::randn({outputs});
    PackedWeight packed(weight, at::kFloat, at::kCPU);
    packed.prepare_backward();
    EXPECT_CLOSE(packed.multiply(x), x.mm(exact.t()), 1e-5);
    EXPECT_CLOSE(packed.multiply(x, y), x.mm(exact.t()) + y, 1e-5);
    EXPECT_CLOSE(packed.multiply(x, bias), x.mm(exact.t()) + bias, 1e-5);
    EXPECT_CLOSE(packed.multiply_backward(y), y.mm(exact), 1e-5);
    EXPECT(packed.rows({static_cast<int32_t>(outputs - 1)})[0].equal(exact[outputs - 1]));
  }
}

TEST(bf16_products_round_both_operands_and_sum_in_float32) {
  const auto rounded = [](const at::Tensor& x) { return x.to(at::kBFloat16).to(at::kFloat); };
  for (int trial = 0; trial < 8; ++trial) {
    const auto weight = at::randn({between(1, 100), between(1, trial % 2 ? 70 : 1700)});
    const auto x = at::randn({between(1, 160), weight.size(1)});
    const bool fast = kernel_set().table;
    const auto packed = fast ? PackedWeight(weight, cpu::Arithmetic::kBf16)
                             : PackedWeight(weight, at::kBFloat16, at::kCPU);
    // The twin rounds its result too.
    EXPECT_CLOSE(packed.multiply(x), rounded(x).mm(rounded(weight).t()), fast ? 1e-5 : 1e-2);
  }
}

TEST(small_products_match_mm_on_odd_shapes_and_views) {
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t rows = between(1, 110), inner = between(1, 90), columns = between(1, 300);
    const auto a = trial % 2 ? at::randn({inner, rows}).t() : at::randn({rows, inner});
    const auto b = at::randn({inner, columns + 2}).narrow(1, 1, columns);
    EXPECT_CLOSE(product_of(a, b), a.mm(b), 1e-5);
    const auto whole = at::randn({rows, columns + 2}), expected = whole.clone();
    add_product(whole.narrow(1, 1, columns), a, b);
    expected.narrow(1, 1, columns).addmm_(a, b);
    EXPECT_CLOSE(whole, expected, 1e-5);
  }
}

// A shared prefix from which no token is read has no rows in the last layer.
TEST(products_take_no_rows) {
  const auto none = at::ones({0, 200}), c = at::ones({200, 200});
  EXPECT(product_of(none, c).sizes() == none.sizes());
  EXPECT(PackedWeight(c, at::kFloat, at::kCPU).multiply(none).sizes() == none.sizes());
  add_product(c, none.t(), none);
  EXPECT(c.eq(1).all().item<bool>());
}

}  // namespace thoughtloop::test
