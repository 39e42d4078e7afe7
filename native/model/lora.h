#pragma once

#include "model/config.h"
#include "model/parameters.h"

namespace thoughtloop {

struct LoraTarget {
  int64_t rank;
  float scale;
};

// By module path.
using LoraTargets = std::map<std::string, LoraTarget>;

// y += scale * x A^T B^T for each adapted module of one fused projection. Their A matrices are
// stacked, so the input is read once.
class Lora {
 public:
  Lora(const ProjectionShape& shape, const LoraTargets& targets, Parameters& parameters);

  // Adds to `y`, and returns the low-rank activation that `backward` needs.
  at::Tensor forward(const at::Tensor& x, const at::Tensor& y) const;

  // Adds to `x_grad` and to the gradients of A and B.
  void backward(const at::Tensor& x, const at::Tensor& low, const at::Tensor& y_grad,
                const at::Tensor& x_grad) const;

  // As PEFT does: A uniform in +-1/sqrt(inputs), B zero.
  void initialise(at::Generator& generator) const;

  // Must follow every change to the parameters.
  void refresh() const;

 private:
  struct Module {
    int64_t first_rank;
    int64_t first_output;
    float scale;
    Parameter b_transposed;  // [rank, outputs]
    at::Tensor scaled_b;     // [outputs, rank]
  };

  Parameter a_;                     // [all ranks, inputs]
  at::Tensor scaled_a_transposed_;  // [inputs, all ranks]
  std::vector<Module> modules_;
};

// The LoRA weights of a whole model.
class Adapter {
 public:
  Adapter(const DecoderConfig& config, const LoraTargets& targets);

  // By its place in `all_projections`. Null if no module of that projection is adapted.
  const Lora* find(size_t projection) const;

  void initialise(uint64_t seed);
  void load(const WeightSource& source);
  void refresh();

  Parameters parameters;

 private:
  std::vector<std::optional<Lora>> loras_;
};

}  // namespace thoughtloop
