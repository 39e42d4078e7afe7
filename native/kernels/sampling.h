#pragma once

#include <ATen/ATen.h>

#include <span>

namespace thoughtloop {

struct Draw {
  float temperature;  // 0 takes the likeliest token, and reports its log-prob at temperature 1.
  float top_p;        // 1 cuts nothing.
  int64_t top_k;      // 0 cuts nothing. Tokens tied with the last one kept are kept too.
  double uniform;     // In [0, 1): the only randomness, so the caller owns each row's stream.
};

struct DrawnToken {
  int32_t id;
  float log_prob;  // Before any top-k or top-p cut, as training will compute it.
  float entropy;
};

// One token for each row of `logits` [rows, vocabulary].
std::vector<DrawnToken> draw_tokens(const at::Tensor& logits, std::span<const Draw> draws);

}  // namespace thoughtloop
