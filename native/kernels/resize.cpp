#include "kernels/resize.h"

#include <numbers>
#include <numeric>

#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {
namespace {

constexpr int kFractionBits = 22;

double reach_of(Filter filter) {
  return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1;
}

double filter_at(Filter filter, double x) {
  const auto sinc = [](double t) {
    return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t);
  };
  if (x >= reach_of(filter)) return 0;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  if (filter == Filter::kBilinear) return 1 - x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
}

// The source pixels that make one pixel of the result, with weights in fixed point.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

Taps taps_for(int64_t index, int64_t from, int64_t to, Filter filter) {
  const double ratio = static_cast<double>(from) / static_cast<double>(to);
  const double stretch = std::max(ratio, 1.0), centre = (static_cast<double>(index) + 0.5) * ratio;
  const auto edge = [&](double side) {
    return std::clamp<int64_t>(
        static_cast<int64_t>(centre + side * reach_of(filter) * stretch + 0.5), 0, from);
  };
  std::vector<double> weights;
  for (int64_t at = edge(-1); at < edge(1); ++at) {
    weights.push_back(
        filter_at(filter, std::abs(static_cast<double>(at) + 0.5 - centre) / stretch));
  }
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  Taps taps{edge(-1), {}};
  for (const double weight : weights) {
    taps.weights.push_back(
        static_cast<int32_t>(std::lround(std::ldexp(weight / sum, kFractionBits))));
  }
  return taps;
}

at::Tensor resize_rows(const at::Tensor& pixels, int64_t rows, Filter filter) {
  if (rows == pixels.size(0)) return pixels;
  const auto source = pixels.contiguous();
  auto result = allocate({rows, source.size(1), 3}, at::kCPU, at::kByte);
  const int64_t width = source.size(1) * 3;
  const uint8_t* from = source.const_data_ptr<uint8_t>();
  uint8_t* to = result.data_ptr<uint8_t>();
  parallel_rows(result, [&](int64_t row) {
    const Taps taps = taps_for(row, source.size(0), rows, filter);
    std::vector<int32_t> sums(width, 1 << (kFractionBits - 1));
    const uint8_t* line = from + taps.first * width;
    for (const int32_t weight : taps.weights) {
      for (int64_t i = 0; i < width; ++i) sums[i] += weight * line[i];
      line += width;
    }
    std::ranges::transform(sums, to + row * width, [](int32_t sum) {
      return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
    });
  });
  return result;
}

}  // namespace

at::Tensor resize(const at::Tensor& pixels, int64_t height, int64_t width, Filter filter) {
  return resize_rows(resize_rows(pixels.transpose(0, 1), width, filter).transpose(0, 1), height,
                     filter);
}

}  // namespace thoughtloop
