#pragma once

#include <ATen/ATen.h>

#include <span>

#include "kernels/draw.h"

namespace thoughtloop {

// One token for each row of `logits` [rows, vocabulary].
std::vector<DrawnToken> draw_tokens(const at::Tensor& logits, std::span<const Draw> draws);

}  // namespace thoughtloop
