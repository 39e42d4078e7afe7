#include "engine/moment.h"

#include "kernels/dispatch.h"
#include "kernels/memory.h"
#include "kernels/quantised.h"

namespace thoughtloop {
namespace {

// Seven decades below 1, each cut twice as finely as the one under it.
std::vector<float> moment_codes(bool is_signed) {
  std::vector<float> codes{0, 1};
  for (int decade = 0; decade < 7; ++decade) {
    const int cuts = (is_signed ? 1 : 2) << decade;
    for (int cut = 0; cut < cuts; ++cut) {
      const auto code =
          static_cast<float>(std::pow(10, decade - 6) * (0.1 + 0.9 * (cut + 0.5) / cuts));
      codes.push_back(code);
      if (is_signed) codes.push_back(-code);
    }
  }
  std::ranges::sort(codes);
  return codes;
}

}  // namespace

Moment::Moment(int64_t count, at::Device device, bool eight_bit, bool is_signed)
    : code_of_zero_(is_signed ? 127 : 0) {
  if (!eight_bit) {
    numbers_ = allocate({count}, device).zero_();
    return;
  }
  numbers_ = allocate({divide_up(count, kBlock), kBlock}, device, at::kByte).fill_(code_of_zero_);
  largest_ = allocate({numbers_.size(0), 1}, device).zero_();
  codebook_ = to_tensor(moment_codes(is_signed), device);
}

cuda::MomentCodes Moment::codes() const {
  return {numbers_.data_ptr<uint8_t>(), largest_.data_ptr<float>(), codebook_.data_ptr<float>(),
          static_cast<int>(code_of_zero_)};
}

NamedTensors Moment::state(const std::string& prefix) const {
  if (!is_eight_bit()) return {{prefix, numbers_}};
  return {{prefix + ".codes", numbers_}, {prefix + ".largest", largest_}};
}

at::Tensor Moment::read(int64_t first, int64_t count) const {
  if (!is_eight_bit()) return numbers_.narrow(0, first, count);
  const auto blocks = [&](const at::Tensor& all) {
    return all.narrow(0, first / kBlock, divide_up(count, kBlock));
  };
  return Quantised{blocks(numbers_), blocks(largest_), codebook_}.dequantise().flatten().narrow(
      0, 0, count);
}

void Moment::write(int64_t first, const at::Tensor& numbers) {
  if (!is_eight_bit()) return;
  const auto blocks =
      at::constant_pad_nd(numbers, {0, -numbers.numel() & (kBlock - 1)}).view({-1, kBlock});
  const auto largest = blocks.abs().amax(1, true);
  auto codes = nearest_code(blocks / largest.clamp_min(1e-37), codebook_);
  // A small negative mean keeps its sign.
  if (code_of_zero_ > 0)
    codes.masked_fill_((codes == code_of_zero_) & (blocks < 0), code_of_zero_ - 1);
  numbers_.narrow(0, first / kBlock, blocks.size(0)).copy_(codes);
  largest_.narrow(0, first / kBlock, blocks.size(0)).copy_(largest);
}

}  // namespace thoughtloop
