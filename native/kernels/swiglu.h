#pragma once

#include <ATen/ATen.h>

namespace thoughtloop {

// silu(gate) * up, where `gate_up` [rows, 2 * size] holds the two side by side.
at::Tensor swiglu(const at::Tensor& gate_up);

// Replaces `gate_up` by its gradient: it is the largest activation, and is not needed again.
void swiglu_backward(const at::Tensor& y_grad, const at::Tensor& gate_up);

}  // namespace thoughtloop
