#pragma once

#include "kernels/resize.h"

namespace thoughtloop {

enum class VisionFamily { kIdefics3, kQwen2, kQwen25, kQwen3 };

enum class Activation { kGelu, kTanhGelu, kQuickGelu, kSwiglu };

struct VisionConfig {
  VisionFamily family;
  int64_t width;
  int64_t intermediate;
  int64_t layers;
  int64_t heads;
  int64_t patch;          // Pixels along a patch's side.
  int64_t merge;          // Patches along the side of the square that becomes one token.
  int64_t frames;         // Qwen's patches span several frames; a still image is repeated.
  int64_t position_side;  // Of the square of learned positions; 0 if there are none.
  int64_t window;         // Qwen2.5: tokens along the side of an attention window.
  std::vector<int64_t> full_attention_layers;  // Qwen2.5: those with no windows.
  std::vector<int64_t> deepstack_layers;       // Qwen3: those that also feed the decoder.
  Activation activation;
  float norm_eps;
  float rope_theta;
  Filter filter;
  std::vector<float> pixel_scale;  // A byte becomes byte * scale + offset, by channel.
  std::vector<float> pixel_offset;
  int32_t placeholder;  // The token id that stands for each of an image's features.
};

}  // namespace thoughtloop
