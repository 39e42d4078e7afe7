#pragma once

#include <ATen/ATen.h>

namespace thoughtloop {

// Each [rows, head_dim / 2]. Dimension i of a head turns with dimension i + head_dim / 2.
struct Rotation {
  at::Tensor cos;
  at::Tensor sin;
};

Rotation rotation_at(const std::vector<int32_t>& positions, const std::vector<float>& frequencies,
                     float scale, at::Device device);

// Turns `heads` [rows, heads * head_dim] in place.
void rotate(const at::Tensor& heads, const Rotation& rotation);

// A rotation's transpose is the opposite rotation.
void rotate_backward(const at::Tensor& head_grads, const Rotation& rotation);

}  // namespace thoughtloop
