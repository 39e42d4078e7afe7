#include "model/config.h"

namespace thoughtloop {

std::string layer_path(int64_t layer) { return c10::str("model.layers.", layer, "."); }

ProjectionShape projection_shape(const DecoderConfig& c, int64_t layer, Projection projection) {
  const auto attention = layer_path(layer) + "self_attn.", mlp = layer_path(layer) + "mlp.";
  const int64_t queries = c.heads * c.head_dim, keys = c.kv_heads * c.head_dim;
  switch (projection) {
    case kQkv:
      return {c.hidden,
              c.qkv_bias,
              {{attention + "q_proj", queries},
               {attention + "k_proj", keys},
               {attention + "v_proj", keys}}};
    case kOutput:
      return {queries, c.output_bias, {{attention + "o_proj", c.hidden}}};
    case kGateUp:
      return {c.hidden,
              c.mlp_bias,
              {{mlp + "gate_proj", c.intermediate}, {mlp + "up_proj", c.intermediate}}};
    default:
      return {c.intermediate, c.mlp_bias, {{mlp + "down_proj", c.hidden}}};
  }
}

void check_config(const DecoderConfig& c) {
  for (const int64_t size : {c.vocabulary, c.hidden, c.intermediate, c.layers, c.heads, c.kv_heads,
                             c.head_dim, c.context}) {
    TORCH_CHECK_VALUE(size > 0 && size <= 1 << 24, "A model's sizes must be from 1 to 2^24, not ",
                      size, ".");
  }
  TORCH_CHECK_VALUE(c.heads % c.kv_heads == 0, "The model's ", c.heads,
                    " attention heads do not divide among its ", c.kv_heads, " key heads.");
  TORCH_CHECK_VALUE(2 * std::ssize(c.rope_frequencies) == c.head_dim,
                    "The model's head size must be twice its number of rotary frequencies.");
}

}  // namespace thoughtloop
