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

PackedWeight pack_fused(const DecoderConfig& config, const ProjectionShape& shape,
                        const WeightSource& source) {
  std::vector<at::Tensor> codes, scales;
  at::Tensor codebook;
  for (const auto& [path, outputs] : shape.modules) {
    const auto part = quantised_weight(config, source, path + ".weight", {outputs, shape.inputs});
    if (!part) continue;
    codes.push_back(part->codes);
    scales.push_back(part->scales);
    codebook = part->codebook;
  }
  // A checkpoint may have left some of the modules unquantised.
  if (codes.size() < shape.modules.size())
    return {read_fused(shape, source, false), config.dtype, config.device};
  return {Quantised{at::cat(codes), at::cat(scales), codebook}, config.dtype, config.device};
}

}  // namespace

std::optional<Quantised> quantised_weight(const DecoderConfig& config, const WeightSource& source,
                                          const std::string& name, at::IntArrayRef shape) {
  if (config.quantisation == Quantisation::kNone) return source.read_quantised(name, shape);
  return quantise(source.read(name, shape), config.quantisation);
}

Linear::Linear(const DecoderConfig& config, const ProjectionShape& shape,
               const WeightSource& source)
    : weight_(pack_fused(config, shape, source)) {
  if (shape.has_bias) bias_ = read_fused(shape, source, true).to(config.device, at::kFloat);
}

at::Tensor Linear::forward(const at::Tensor& x, const LinearAdapter* adapter, at::Tensor& low,
                           const at::Tensor& residual) const {
  const auto& addend = residual.defined() ? residual : bias_;
  auto y = adapter ? adapter->forward(weight_, x, addend, low) : weight_.multiply(x, addend);
  return residual.defined() && bias_.defined() ? y.add_(bias_) : y;
}

at::Tensor Linear::backward(const at::Tensor& x, const LinearAdapter* adapter,
                            const at::Tensor& low, const at::Tensor& y_grad) const {
  return adapter ? adapter->backward(weight_, x, low, y_grad) : weight_.multiply_backward(y_grad);
}

}  // namespace thoughtloop
