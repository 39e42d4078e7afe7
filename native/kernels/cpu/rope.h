#pragma once

#include "kernels/cpu/simd.h"

namespace thoughtloop::cpu {
namespace {

void rotate(float* head, const float* cos, const float* sin, int64_t half, float direction) {
  for (int64_t i = 0; i < half; i += kLanes) {
    const int64_t left = half - i;
    const Vec x = load(head + i, left), y = load(head + half + i, left);
    const Vec c = load(cos + i, left), s = load(sin + i, left) * direction;
    store(head + i, x * c - y * s, left);
    store(head + half + i, y * c + x * s, left);
  }
}

}  // namespace
}  // namespace thoughtloop::cpu
