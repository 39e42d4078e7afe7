#pragma once

#include "model/decoder.h"
#include "model/value_head.h"

namespace thoughtloop {

// Bounds on working memory. They change speed, never the result.
struct Limits {
  int64_t batch_tokens = 512;  // In a micro-batch, a piece of prompt or a decoding step.
  int64_t logit_bytes = int64_t{64} << 20;
  int64_t cache_bytes = int64_t{2} << 30;  // The sampler's keys and values.
};

// The one set of weights that sampling and training share.
struct Model {
  Model(DecoderConfig config, const WeightSource& source, Limits bounds)
      : decoder(std::move(config), source), value_head(decoder.config), limits(bounds) {}

  // Calls `visit(first_row, logits)` on chunks of rows, so that all logits never exist at once.
  template <typename Visit>
  void for_each_logit_chunk(const at::Tensor& hidden, const Visit& visit) const {
    const int64_t rows = hidden.size(0);
    const int64_t most = std::max<int64_t>(1, limits.logit_bytes / (4 * decoder.config.vocabulary));
    const int64_t chunks = (rows + most - 1) / most;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const int64_t first = rows * chunk / chunks;
      visit(first,
            decoder.unembedding().multiply(hidden.slice(0, first, rows * (chunk + 1) / chunks)));
    }
  }

  // Throws unless every id is in the vocabulary.
  void check_ids(const std::vector<int32_t>& ids, const char* what) const {
    for (const int32_t id : ids) {
      TORCH_CHECK_VALUE(id >= 0 && id < decoder.config.vocabulary, "Token id ", id, " in ", what,
                        " is out of range: this model's ids run from 0 to ",
                        decoder.config.vocabulary - 1, ". Encode text with the same policy.");
    }
  }

  // Throws unless the model can read `prompt` and then write `reply_length` tokens.
  void check_prompt(const std::vector<int32_t>& prompt, int64_t reply_length) const {
    TORCH_CHECK_VALUE(!prompt.empty(), "A prompt needs at least one token.");
    TORCH_CHECK_VALUE(reply_length <= decoder.config.context - std::ssize(prompt), "A prompt of ",
                      prompt.size(), " tokens with a reply of ", reply_length,
                      " is too long for this model's context of ", decoder.config.context,
                      ". Shorten the prompt or lower maxNewTokens.");
    check_ids(prompt, "a prompt");
  }

  Decoder decoder;
  std::optional<Adapter> adapter;
  ValueHead value_head;
  Limits limits;
};

}  // namespace thoughtloop
