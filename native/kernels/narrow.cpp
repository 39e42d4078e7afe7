#include "kernels/narrow.h"

#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {

at::Tensor narrowed(const at::Tensor& matrix) {
  const auto* kernels = fast_kernels(matrix.device());
  if (!kernels) return matrix.to(at::kBFloat16);
  auto result = allocate(matrix.sizes(), at::kCPU, at::kBFloat16);
  const Rows from(matrix);
  auto* to = static_cast<uint16_t*>(result.data_ptr());
  const int64_t width = matrix.size(1);
  parallel_rows(matrix, [&](int64_t row) { kernels->narrow(from[row], width, to + row * width); });
  return result;
}

at::Tensor widened(const at::Tensor& matrix) {
  const auto* kernels = fast_kernels(matrix.device());
  if (!kernels) return matrix.to(at::kFloat);
  auto result = allocate(matrix.sizes(), at::kCPU);
  const auto* from = static_cast<const uint16_t*>(matrix.const_data_ptr());
  const Rows to(result);
  const int64_t width = matrix.size(1), stride = matrix.stride(0);
  parallel_rows(matrix, [&](int64_t row) { kernels->widen(from + row * stride, width, to[row]); });
  return result;
}

}  // namespace thoughtloop
