#include "kernels/quantised.h"

#include <numeric>

namespace thoughtloop {
namespace {

constexpr int64_t kNf4Block = 64;
constexpr float kNf4Codes[] = {-1.0F,
                               -0.6961928009986877F,
                               -0.5250730514526367F,
                               -0.39491748809814453F,
                               -0.28444138169288635F,
                               -0.18477343022823334F,
                               -0.09105003625154495F,
                               0.0F,
                               0.07958029955625534F,
                               0.16093020141124725F,
                               0.24611230194568634F,
                               0.33791524171829224F,
                               0.44070982933044434F,
                               0.5626170039176941F,
                               0.7229568362236023F,
                               1.0F};

at::Tensor largest_in_rows(const at::Tensor& matrix) { return matrix.abs().amax(1, true); }

// Multiplying by this rounds as bitsandbytes does, and leaves a row of zeros as it is.
at::Tensor inverse_of(const at::Tensor& largest) { return largest.clamp_min(1e-30).reciprocal(); }

}  // namespace

at::Tensor Quantised::dequantise() const {
  const auto values =
      codebook.defined() ? codebook.index({codes.to(at::kInt)}) : codes.to(at::kFloat);
  return values.unflatten(1, {scales.size(1), -1}).mul_(scales.unsqueeze(2)).flatten(1);
}

Quantised quantise(const at::Tensor& weight, Quantisation how) {
  if (how == Quantisation::kInt8) {
    // bitsandbytes goes by way of float16.
    const auto halved = weight.to(at::kHalf).to(at::kFloat), largest = largest_in_rows(halved);
    return from_int8((halved * (inverse_of(largest) * 127)).round_().to(at::kChar), largest);
  }
  const auto codebook = at::tensor(at::ArrayRef<float>(kNf4Codes));
  const auto blocks =
      at::constant_pad_nd(weight.flatten().to(at::kFloat), {0, -weight.numel() & (kNf4Block - 1)})
          .view({-1, kNf4Block});
  const auto largest = largest_in_rows(blocks);
  const auto codes =
      nearest_code(blocks * inverse_of(largest), codebook).flatten().narrow(0, 0, weight.numel());
  return from_blocks(codes.view(weight.sizes()), largest, kNf4Block, codebook);
}

Quantised from_int8(const at::Tensor& codes, const at::Tensor& largest) {
  return {codes, largest.to(at::kFloat).view({-1, 1}) / 127, {}};
}

Quantised from_blocks(const at::Tensor& codes, const at::Tensor& largest, int64_t block_size,
                      const at::Tensor& codebook) {
  const int64_t run = std::gcd(codes.size(1), block_size);
  const auto blocks = at::arange(0, codes.numel(), run).floor_divide(block_size);
  return {codes, largest.flatten().index_select(0, blocks).view({codes.size(0), -1}), codebook};
}

at::Tensor join_nibbles(const at::Tensor& codes) {
  const auto pairs = at::constant_pad_nd(codes, {0, codes.size(-1) % 2}).unflatten(-1, {-1, 2});
  return pairs.select(-1, 0) * 16 + pairs.select(-1, 1);
}

at::Tensor split_nibbles(const at::Tensor& bytes, int64_t count) {
  return at::stack({bytes.bitwise_right_shift(4), bytes & 15}, -1).flatten(-2).narrow(-1, 0, count);
}

at::Tensor nearest_code(const at::Tensor& values, const at::Tensor& codebook) {
  const auto midpoints = (codebook.slice(0, 0, -1) + codebook.slice(0, 1)) / 2;
  return at::bucketize(values, midpoints, true).to(at::kByte);
}

}  // namespace thoughtloop
