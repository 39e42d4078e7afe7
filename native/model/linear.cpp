#include "model/linear.h"

namespace thoughtloop {
namespace {

at::Tensor read_fused(const ProjectionShape& shape, const WeightSource& source, bool bias) {
  std::vector<at::Tensor> parts;
  for (const auto& [path, outputs] : shape.modules) {
    parts.push_back(bias ? source.read(path + ".bias", {outputs})
                         : source.read(path + ".weight", {outputs, shape.inputs}));
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts);
}

}  // namespace

Linear::Linear(const DecoderConfig& config, const ProjectionShape& shape,
               const WeightSource& source)
    : weight_(read_fused(shape, source, false), config.dtype, config.device) {
  if (shape.has_bias) bias_ = read_fused(shape, source, true).to(config.device, at::kFloat);
}

at::Tensor Linear::forward(const at::Tensor& x, const Lora* lora, at::Tensor& low,
                           const at::Tensor& residual) const {
  auto y = weight_.multiply(x, residual.defined() ? residual : bias_);
  if (residual.defined() && bias_.defined()) y.add_(bias_);
  if (lora) low = lora->forward(x, y);
  return y;
}

at::Tensor Linear::backward(const at::Tensor& x, const Lora* lora, const at::Tensor& low,
                            const at::Tensor& y_grad) const {
  auto x_grad = weight_.multiply_backward(y_grad);
  if (lora) lora->backward(x, low, y_grad, x_grad);
  return x_grad;
}

}  // namespace thoughtloop
