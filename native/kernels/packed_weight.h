#pragma once

#include <ATen/ATen.h>

#include "kernels/cpu/table.h"

namespace thoughtloop {

// A frozen matrix [outputs, inputs], laid out once for the device's matrix product.
class PackedWeight {
 public:
  // With `dtype` float32 the arithmetic is float32 throughout, even where the CPU keeps a bf16
  // checkpoint's weights as they are. With bf16, products may also round their inputs.
  PackedWeight(const at::Tensor& weight, at::ScalarType dtype, at::Device device);

  // For tests: the fast kernel with arithmetic that this CPU would not choose.
  PackedWeight(const at::Tensor& weight, cpu::Arithmetic arithmetic);

  // x [rows, inputs] * weight^T + addend, where `addend` is undefined, a bias or a matrix.
  at::Tensor multiply(const at::Tensor& x, const at::Tensor& addend = {}) const;

  // Packs the transpose, which only training should pay for.
  void prepare_backward();

  // y [rows, outputs] * weight, once prepared.
  at::Tensor multiply_backward(const at::Tensor& y) const;

  // The matrix's rows in float32: an embedding lookup.
  at::Tensor rows(const std::vector<int32_t>& ids) const;

 private:
  PackedWeight(int64_t outputs, int64_t inputs, cpu::Arithmetic arithmetic);

  template <typename Element, typename Source>
  void pack(const Source& element_at);
  template <typename Element>
  auto reader() const;

  int64_t outputs_;
  int64_t inputs_;
  std::optional<cpu::Arithmetic> arithmetic_;  // Empty where `data_` is the plain matrix.
  at::Tensor data_;
  std::unique_ptr<PackedWeight> transpose_;
};

}  // namespace thoughtloop
