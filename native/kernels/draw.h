#pragma once

// What is asked of one row of logits, and the answer. The CUDA kernel reads and writes these too.

#include <cstdint>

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

}  // namespace thoughtloop
