#pragma once

// The geometry of one view. Patches are ordered by the square that merges them, and by rows within
// it, so a token's patches are consecutive. `grid` counts tokens.

#include "model/image.h"

namespace thoughtloop {

// [patches, 3 * frames * patch^2], normalised.
at::Tensor cut_patches(const at::Tensor& view, Extent grid, const VisionConfig& config);

// [patches, width], from the learned square `table` [position_side^2, width].
at::Tensor learned_positions(const at::Tensor& table, Extent grid, const VisionConfig& config);

// [patches, head_dim]: half of a head's frequencies turn with the row, and half with the column.
at::Tensor rotary_angles(Extent grid, const VisionConfig& config);

// The patches of each attention window.
std::vector<at::Tensor> attention_windows(Extent grid, const VisionConfig& config,
                                          at::Device device);

}  // namespace thoughtloop
