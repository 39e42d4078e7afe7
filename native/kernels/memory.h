#pragma once

#include <ATen/ATen.h>

namespace thoughtloop {

// An uninitialised tensor. On the CPU it comes from an arena of huge pages that keeps what is
// freed: a page fault costs more than the arithmetic that a page of activations takes part in.
at::Tensor allocate(at::IntArrayRef sizes, at::Device device, at::ScalarType dtype = at::kFloat);

// The given rows of a matrix, in the arena.
at::Tensor select_rows(const at::Tensor& matrix, const at::Tensor& rows);

// Hands the arena's and the heap's free pages back to the system.
void release_unused_memory();

template <typename Number>
at::Tensor to_tensor(const std::vector<Number>& numbers, at::Device device) {
  return at::tensor(at::ArrayRef<Number>(numbers)).to(device);
}

template <typename Number>
std::vector<Number> to_vector(const at::Tensor& tensor) {
  const auto host = tensor.to(at::kCPU, c10::CppTypeToScalarType<Number>::value).contiguous();
  const Number* first = host.template const_data_ptr<Number>();
  return {first, first + host.numel()};
}

}  // namespace thoughtloop
