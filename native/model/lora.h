#pragma once

#include "model/linear_adapter.h"

namespace thoughtloop {

struct LoraTarget {
  int64_t rank;
  float scale;
};

// By module path.
using LoraTargets = std::map<std::string, LoraTarget>;

// y += scale * x A^T B^T for each adapted module of one fused projection. Their A matrices are
// stacked, so the input is read once.
class Lora final : public LinearAdapter {
 public:
  Lora(const ProjectionShape& shape, const LoraTargets& targets, Parameters& parameters);

  static int64_t count_parameters(const ProjectionShape& shape, const LoraTargets& targets);

  at::Tensor forward(const PackedWeight& weight, const at::Tensor& x, const at::Tensor& addend,
                     at::Tensor& low) const override;
  at::Tensor backward(const PackedWeight& weight, const at::Tensor& x, const at::Tensor& low,
                      const at::Tensor& y_grad) const override;
  at::Tensor merged(const std::string& path, const at::Tensor& weight) const override;
  // A is uniform in +-1/sqrt(inputs), and B zero.
  void initialise(at::Generator& generator) const override;
  void refresh() const override;

 private:
  struct Module {
    std::string path;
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

}  // namespace thoughtloop
