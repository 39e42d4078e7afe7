#include "model/image.h"

namespace thoughtloop {

void Image::check(const VisionConfig& config) const {
  const auto is_sane = [](Extent size) {
    return std::min(size.height, size.width) > 0 && std::max(size.height, size.width) <= 1 << 16 &&
           size.height * size.width <= 1 << 27;
  };
  const char* remedy =
      "An image does not suit this model. Make prompts with the same policy's encode.";
  TORCH_CHECK_VALUE(is_sane(extent) && !resizes.empty() && std::ranges::all_of(resizes, is_sane) &&
                        std::ssize(pixels) == extent.height * extent.width * 3,
                    remedy);
  const auto [height, width] = resizes.back();
  TORCH_CHECK_VALUE(tile == 0 || (height % tile == 0 && width % tile == 0), remedy);
  TORCH_CHECK_VALUE(tokens(config) > 0, remedy);
}

std::vector<at::Tensor> Image::views(Filter filter) const {
  auto whole = at::from_blob(const_cast<uint8_t*>(pixels.data()), {extent.height, extent.width, 3},
                             at::kByte);
  for (const auto [height, width] : resizes) whole = resize(whole, height, width, filter);
  if (tile == 0) return {whole};
  std::vector<at::Tensor> all;
  for (const auto& band : whole.split(tile, 0))
    std::ranges::copy(band.split(tile, 1), std::back_inserter(all));
  all.push_back(resize(whole, tile, tile, filter));
  return all;
}

Extent Image::grid(const VisionConfig& config) const {
  const Extent view = tile == 0 ? resizes.back() : Extent{tile, tile};
  const int64_t side = config.patch * config.merge;
  return {view.height / side, view.width / side};
}

int64_t Image::tokens(const VisionConfig& config) const {
  const auto [height, width] = resizes.back();
  const int64_t views = tile == 0 ? 1 : (height / tile) * (width / tile) + 1;
  return views * grid(config).height * grid(config).width;
}

}  // namespace thoughtloop
