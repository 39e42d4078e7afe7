#include "model/merge.h"

#include "model/vision_layout.h"

namespace thoughtloop {

NamedTensors merged_tensors(const DecoderConfig& config, const WeightSource& source,
                            const Adapter* adapter, const std::vector<WantedTensor>& wanted,
                            at::ScalarType dtype) {
  std::map<std::string, std::pair<std::string, const LinearAdapter*>> linear_weights;
  const auto shapes = all_projections(config);
  for (size_t index = 0; index < shapes.size(); ++index) {
    for (const auto& module : shapes[index].modules) {
      linear_weights[module.path + ".weight"] = {module.path,
                                                 adapter ? adapter->find(index) : nullptr};
    }
  }
  NamedTensors tensors;
  for (const auto& [name, saved_as, shape] : wanted) {
    const auto linear = linear_weights.find(name);
    const bool is_linear = linear != linear_weights.end();
    const auto quantised = is_linear ? quantised_weight(config, source, name, shape) : std::nullopt;
    auto tensor = quantised ? quantised->dequantise() : source.read(name, shape);
    if (is_linear && linear->second.second) {
      const auto& [path, part] = linear->second;
      tensor = part->merged(path, tensor.to(config.device, at::kFloat));
    }
    tensors[saved_as] = tensor.to(at::kCPU, dtype);
  }
  return tensors;
}

}  // namespace thoughtloop
