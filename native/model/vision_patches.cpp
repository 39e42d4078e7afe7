#include "model/vision_patches.h"

#include "kernels/memory.h"

namespace thoughtloop {
namespace {

// [patch rows, patch columns, n] -> [patches, n]
at::Tensor in_merge_order(const at::Tensor& by_rows, int64_t merge) {
  return by_rows.unflatten(1, {-1, merge}).unflatten(0, {-1, merge}).transpose(1, 2).flatten(0, 3);
}

}  // namespace

at::Tensor cut_patches(const at::Tensor& view, Extent grid, const VisionConfig& c) {
  const int64_t side = c.patch * c.merge;
  const auto bytes = view.narrow(0, 0, grid.height * side).narrow(1, 0, grid.width * side);
  const auto pixels =
      bytes * to_tensor(c.pixel_scale, at::kCPU) + to_tensor(c.pixel_offset, at::kCPU);
  const auto squares = pixels.unfold(0, c.patch, c.patch).unfold(1, c.patch, c.patch);
  return in_merge_order(squares.unsqueeze(3).expand({-1, -1, -1, c.frames, -1, -1}).flatten(2),
                        c.merge)
      .contiguous();
}

at::Tensor learned_positions(const at::Tensor& table, Extent grid, const VisionConfig& c) {
  const auto square = table.unflatten(0, {c.position_side, c.position_side});
  const int64_t rows = grid.height * c.merge, columns = grid.width * c.merge;
  if (c.family == VisionFamily::kQwen3) {
    const auto stretched =
        at::upsample_bilinear2d(square.permute({2, 0, 1}).unsqueeze(0), {rows, columns}, true);
    return in_merge_order(stretched[0].permute({1, 2, 0}), c.merge);
  }
  // In float32 as transformers has it: where a side is no power of two, rounding picks the bucket.
  const auto buckets = [&](int64_t count) {
    const double step = 1.0 / static_cast<double>(c.position_side);
    const auto fractions = at::arange(count, at::kFloat) * (1.0F / static_cast<float>(count));
    return upload(at::bucketize(fractions, at::arange(step, 1.0, step), false, true),
                  table.device());
  };
  return in_merge_order(square.index_select(0, buckets(rows)).index_select(1, buckets(columns)),
                        c.merge);
}

at::Tensor rotary_angles(Extent grid, const VisionConfig& c) {
  const int64_t half = c.width / c.heads / 2;
  const auto frequencies =
      at::pow(c.rope_theta, at::arange(0, half, 2, at::kFloat) / half).reciprocal();
  const auto places =
      at::meshgrid({at::arange(grid.height * c.merge), at::arange(grid.width * c.merge)}, "ij");
  return in_merge_order((at::stack(places, 2).unsqueeze(3) * frequencies).flatten(2), c.merge)
      .repeat({1, 2});
}

std::vector<at::Tensor> attention_windows(Extent grid, const VisionConfig& c, at::Device device) {
  const auto patches = at::arange(grid.height * grid.width * c.merge * c.merge, at::device(device))
                           .view({grid.height, grid.width, -1});
  std::vector<at::Tensor> windows;
  for (const auto& band : patches.split(c.window, 0)) {
    for (const auto& window : band.split(c.window, 1)) windows.push_back(window.flatten());
  }
  return windows;
}

}  // namespace thoughtloop
