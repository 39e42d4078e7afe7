#pragma once

#include <ATen/ATen.h>

namespace thoughtloop {

enum class Filter { kBilinear, kBicubic, kLanczos };

// Antialiased, on CPU bytes [height, width, 3]. It rounds as Pillow does, which is what the
// models were trained on; ATen has no Lanczos filter in 2.11.
at::Tensor resize(const at::Tensor& pixels, int64_t height, int64_t width, Filter filter);

}  // namespace thoughtloop
