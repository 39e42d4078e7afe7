#include "model/lora.h"

#include "kernels/matmul.h"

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

}  // namespace

int64_t Lora::count_parameters(const ProjectionShape& shape, const LoraTargets& targets) {
  int64_t count = 0;
  for (const auto& [path, outputs] : shape.modules) {
    if (!targets.contains(path)) continue;
    const int64_t rank = targets.at(path).rank;
    TORCH_CHECK_VALUE(rank > 0 && rank <= kMaxRank, "The rank of ", path, " must be from 1 to ",
                      kMaxRank, ", not ", rank, ".");
    count += rank * (shape.inputs + outputs);
  }
  return count;
}

Lora::Lora(const ProjectionShape& shape, const LoraTargets& targets, Parameters& parameters)
    : a_(parameters.take({total_rank(shape, targets), shape.inputs})),
      scaled_a_transposed_(allocate({shape.inputs, a_.value.size(0)}, a_.value.device())) {
  int64_t first_rank = 0, first_output = 0;
  for (const auto& [path, outputs] : shape.modules) {
    if (targets.contains(path)) {
      const auto [rank, scale] = targets.at(path);
      const Parameter b = parameters.take({rank, outputs});
      modules_.push_back(
          {path, first_rank, first_output, scale, b, allocate({outputs, rank}, b.value.device())});
      parameters.name(peft_name(path, "lora_A"),
                      {a_.value.narrow(0, first_rank, rank), a_.grad.narrow(0, first_rank, rank)});
      parameters.name(peft_name(path, "lora_B"), {b.value.t(), b.grad.t()});
      first_rank += rank;
    }
    first_output += outputs;
  }
}

at::Tensor Lora::forward(const PackedWeight& weight, const at::Tensor& x, const at::Tensor& addend,
                         at::Tensor& low) const {
  auto y = weight.multiply(x, addend);
  low = product_of(x, scaled_a_transposed_);
  for (const Module& module : modules_) {
    const auto& b = module.b_transposed.value;
    add_product(y.narrow(1, module.first_output, b.size(1)),
                low.narrow(1, module.first_rank, b.size(0)), b);
  }
  return y;
}

at::Tensor Lora::backward(const PackedWeight& weight, const at::Tensor& x, const at::Tensor& low,
                          const at::Tensor& y_grad) const {
  auto x_grad = weight.multiply_backward(y_grad);
  const auto low_grad = allocate(low.sizes(), low.device()).zero_();
  for (const Module& module : modules_) {
    const int64_t outputs = module.scaled_b.size(0), rank = module.scaled_b.size(1);
    const auto grad = y_grad.narrow(1, module.first_output, outputs);
    add_product(low_grad.narrow(1, module.first_rank, rank), grad, module.scaled_b);
    add_product(module.b_transposed.grad, low.narrow(1, module.first_rank, rank).t(), grad);
  }
  add_product(a_.grad, low_grad.t(), x);
  add_product(x_grad, low_grad, a_.value);
  return x_grad;
}

at::Tensor Lora::merged(const std::string& path, const at::Tensor& weight) const {
  const auto module = std::ranges::find(modules_, path, &Module::path);
  if (module == modules_.end()) return weight;
  return weight.addmm(module->scaled_b,
                      a_.value.narrow(0, module->first_rank, module->scaled_b.size(1)));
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

}  // namespace thoughtloop
