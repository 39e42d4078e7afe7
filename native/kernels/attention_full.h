#pragma once

// Attention in which every row sees every other, as an image's patches do.

#include <ATen/ATen.h>

namespace thoughtloop {

// Each of the three is float32 and [heads, rows, head_dim], and so is the result. Autograd can
// differentiate it.
at::Tensor attend_to_all(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values);

}  // namespace thoughtloop
