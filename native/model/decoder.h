#pragma once

#include "model/decoder_layer.h"

namespace thoughtloop {

// Tokens to pass through the model together, a row each. There is no padding.
struct Batch {
  std::vector<int32_t> tokens;
  AttentionLayout layout;
  std::vector<int64_t> output_rows;  // Ascending. Only these need the last layer's MLP.
};

struct DecoderTape {
  Rotation rotation;
  std::vector<LayerTape> layers;
  at::Tensor last;
};

// The frozen transformer. Its weights are never written to.
class Decoder {
 public:
  Decoder(DecoderConfig config, const WeightSource& source);

  // Stores the rows' keys and values, and returns the final normalised hidden states of the
  // output rows. With a `tape`, `backward` can follow.
  at::Tensor forward(const Batch& batch, const Adapter* adapter, DecoderTape* tape = nullptr) const;

  // Must come before any gradient is taken. Only the first call costs anything.
  void prepare_backward();

  // Adds to the adapter's gradients, and to those of the keys and values that the rows saw.
  void backward(const Batch& batch, const Adapter& adapter, DecoderTape tape,
                const at::Tensor& hidden_grad) const;

  // [vocabulary, hidden]
  const PackedWeight& unembedding() const { return unembedding_ ? *unembedding_ : *embedding_; }

  KvShape kv_shape() const { return {config.layers, config.kv_heads, config.head_dim}; }

  const DecoderConfig config;

 private:
  at::Tensor kept_rows(const Batch& batch, int64_t layer) const;

  std::optional<PackedWeight> embedding_;
  std::optional<PackedWeight> unembedding_;  // Empty when tied.
  std::vector<DecoderLayer> layers_;
  at::Tensor final_norm_;
};

}  // namespace thoughtloop
