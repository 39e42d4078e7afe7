#pragma once

#include <ATen/ATen.h>

namespace thoughtloop {

// A copy of a float32 matrix in bf16, and one of that in float32.
at::Tensor narrowed(const at::Tensor& matrix);
at::Tensor widened(const at::Tensor& matrix);

}  // namespace thoughtloop
