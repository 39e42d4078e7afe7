#include "model/lora.h"

#include <ATen/CPUGeneratorImpl.h>

#include "kernels/matmul.h"
#include "model/vision_layout.h"

namespace thoughtloop {
namespace {

constexpr int64_t kMaxRank = 4096;

int64_t total_rank(const ProjectionShape& shape, const LoraTargets& targets) {
  int64_t rank = 0;
  for (const auto& module : shape.modules) {
    if (targets.contains(module.path)) rank += targets.at(module.path).rank;
  }
  return rank;
}

int64_t count_parameters(const DecoderConfig& config, LoraTargets targets) {
  TORCH_CHECK_VALUE(!targets.empty(), "An adapter needs at least one module to adapt.");
  int64_t count = 0;
  for (const auto& shape : all_projections(config)) {
    for (const auto& module : shape.modules) {
      const auto target = targets.extract(module.path);
      if (!target) continue;
      const int64_t rank = target.mapped().rank;
      TORCH_CHECK_VALUE(rank > 0 && rank <= kMaxRank, "The rank of ", module.path,
                        " must be from 1 to ", kMaxRank, ", not ", rank, ".");
      count += rank * (shape.inputs + module.outputs);
    }
  }
  TORCH_CHECK_VALUE(targets.empty(), "The model has no linear layer ", targets.begin()->first, ".");
  return count;
}

}  // namespace

Lora::Lora(const ProjectionShape& shape, const LoraTargets& targets, Parameters& parameters)
    : a_(parameters.take({total_rank(shape, targets), shape.inputs})),
      scaled_a_transposed_(allocate({shape.inputs, a_.value.size(0)}, a_.value.device())) {
  int64_t first_rank = 0, first_output = 0;
  for (const auto& [path, outputs] : shape.modules) {
    if (targets.contains(path)) {
      const auto [rank, scale] = targets.at(path);
      const Parameter b = parameters.take({rank, outputs});
      modules_.push_back(
          {first_rank, first_output, scale, b, allocate({outputs, rank}, b.value.device())});
      const auto name = "base_model.model." + path;
      parameters.name(name + ".lora_A.weight",
                      {a_.value.narrow(0, first_rank, rank), a_.grad.narrow(0, first_rank, rank)});
      parameters.name(name + ".lora_B.weight", {b.value.t(), b.grad.t()});
      first_rank += rank;
    }
    first_output += outputs;
  }
}

at::Tensor Lora::forward(const at::Tensor& x, const at::Tensor& y) const {
  auto low = product_of(x, scaled_a_transposed_);
  for (const Module& module : modules_) {
    const auto& b = module.b_transposed.value;
    add_product(y.narrow(1, module.first_output, b.size(1)),
                low.narrow(1, module.first_rank, b.size(0)), b);
  }
  return low;
}

void Lora::backward(const at::Tensor& x, const at::Tensor& low, const at::Tensor& y_grad,
                    const at::Tensor& x_grad) const {
  const auto low_grad = allocate(low.sizes(), low.device()).zero_();
  for (const Module& module : modules_) {
    const int64_t outputs = module.scaled_b.size(0), rank = module.scaled_b.size(1);
    const auto grad = y_grad.narrow(1, module.first_output, outputs);
    add_product(low_grad.narrow(1, module.first_rank, rank), grad, module.scaled_b);
    add_product(module.b_transposed.grad, low.narrow(1, module.first_rank, rank).t(), grad);
  }
  add_product(a_.grad, low_grad.t(), x);
  add_product(x_grad, low_grad, a_.value);
}

void Lora::initialise(at::Generator& generator) const {
  const double bound = 1 / std::sqrt(a_.value.size(1));
  a_.value.copy_(at::empty(a_.value.sizes()).uniform_(-bound, bound, generator));
}

void Lora::refresh() const {
  for (const Module& module : modules_) {
    const int64_t rank = module.scaled_b.size(1);
    scaled_a_transposed_.narrow(1, module.first_rank, rank)
        .copy_(a_.value.narrow(0, module.first_rank, rank).t())
        .mul_(module.scale);
    module.scaled_b.copy_(module.b_transposed.value.t()).mul_(module.scale);
  }
}

Adapter::Adapter(const DecoderConfig& config, const LoraTargets& targets)
    : parameters(count_parameters(config, targets), config.device) {
  for (const auto& shape : all_projections(config)) {
    auto& lora = loras_.emplace_back();
    if (total_rank(shape, targets) > 0) lora.emplace(shape, targets, parameters);
  }
}

const Lora* Adapter::find(size_t projection) const {
  const auto& lora = loras_[projection];
  return lora ? &*lora : nullptr;
}

void Adapter::initialise(uint64_t seed) {
  auto generator = at::detail::createCPUGenerator(seed);
  for (const auto& lora : loras_) {
    if (lora) lora->initialise(generator);
  }
  refresh();
}

void Adapter::load(const WeightSource& source) {
  parameters.load(source);
  refresh();
}

void Adapter::refresh() {
  for (const auto& lora : loras_) {
    if (lora) lora->refresh();
  }
}

}  // namespace thoughtloop
