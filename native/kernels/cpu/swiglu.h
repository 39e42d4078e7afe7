#pragma once

#include "kernels/cpu/simd.h"

namespace thoughtloop::cpu {
namespace {

inline Vec sigmoid(Vec x) { return 1.0F / (1.0F + exp(-x)); }

void swiglu(const float* gate_up, int64_t size, float* y) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const Vec gate = load(gate_up + i, size - i);
    store(y + i, gate * sigmoid(gate) * load(gate_up + size + i, size - i), size - i);
  }
}

// Replaces `gate_up` by its gradient.
void swiglu_backward(const float* y_grad, float* gate_up, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    const int64_t left = size - i;
    const Vec gate = load(gate_up + i, left), up = load(gate_up + size + i, left);
    const Vec grad = load(y_grad + i, left), open = sigmoid(gate);
    store(gate_up + i, grad * up * open * (1.0F + gate * (1.0F - open)), left);
    store(gate_up + size + i, grad * gate * open, left);
  }
}

}  // namespace
}  // namespace thoughtloop::cpu
