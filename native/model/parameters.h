#pragma once

#include "kernels/memory.h"
#include "model/weight_files.h"

namespace thoughtloop {

// A trainable matrix and its gradient: views into one `Parameters`.
struct Parameter {
  at::Tensor value;
  at::Tensor grad;
};

// Trainable float32 numbers in one flat tensor, so that clipping or stepping them is a few calls.
class Parameters {
 public:
  Parameters(int64_t count, at::Device device)
      : values(allocate({count}, device).zero_()), grads(allocate({count}, device).zero_()) {}

  // The next unused numbers.
  Parameter take(at::IntArrayRef shape) {
    const int64_t count = c10::multiply_integers(shape);
    taken_ += count;
    return {values.narrow(0, taken_ - count, count).view(shape),
            grads.narrow(0, taken_ - count, count).view(shape)};
  }

  // Records the name and orientation that `parameter` has in files.
  void name(const std::string& name, const Parameter& parameter) {
    named_values[name] = parameter.value;
    named_grads[name] = parameter.grad;
  }

  void load(const WeightSource& source) {
    for (const auto& [name, value] : named_values) {
      const auto stored = source.read(name, value.sizes());
      TORCH_CHECK_VALUE(stored.isfinite().all().item<bool>(), name,
                        " holds NaN or infinity. Load an earlier adapter.");
      value.copy_(stored);
    }
  }

  at::Tensor values;
  at::Tensor grads;
  NamedTensors named_values;
  NamedTensors named_grads;

 private:
  int64_t taken_ = 0;
};

}  // namespace thoughtloop
