#pragma once

#include "kernels/cpu/simd.h"

namespace thoughtloop::cpu {
namespace {

inline float inverse_rms(const float* x, int64_t size, float eps) {
  return 1 / sqrtf(dot(x, x, size) / static_cast<float>(size) + eps);
}

void rms_norm(const float* x, const float* weight, int64_t size, float eps, float* y) {
  const float scale = inverse_rms(x, size, eps);
  for (int64_t i = 0; i < size; i += kLanes) {
    store(y + i, load(x + i, size - i) * scale * load(weight + i, size - i), size - i);
  }
}

// Adds to `x_grad`.
void rms_norm_backward(const float* y_grad, const float* x, const float* weight, int64_t size,
                       float eps, float* x_grad) {
  const auto normed_grad = [&](int64_t i) {
    return load(y_grad + i, size - i) * load(weight + i, size - i);
  };
  const float scale = inverse_rms(x, size, eps);
  Vec along{};
  for (int64_t i = 0; i < size; i += kLanes) {
    along = multiply_add(normed_grad(i), load(x + i, size - i), along);
  }
  const float shrink = sum_lanes(along) * scale * scale / static_cast<float>(size);
  for (int64_t i = 0; i < size; i += kLanes) {
    const Vec grad = (normed_grad(i) - load(x + i, size - i) * shrink) * scale;
    store(x_grad + i, load(x_grad + i, size - i) + grad, size - i);
  }
}

}  // namespace
}  // namespace thoughtloop::cpu
