#include "engine/adamw.h"

namespace thoughtloop {

double gradient_norm(const Parameters& parameters) {
  // Sum is the reduction that ATen takes in a cascade; its norm drifts over millions of terms.
  auto squares = allocate(parameters.grads.sizes(), parameters.grads.device());
  return std::sqrt(at::mul_out(squares, parameters.grads, parameters.grads).sum().item<double>());
}

void AdamW::step(const Parameters& parameters, double norm, const AdamWSettings& s) {
  const auto& values = parameters.values;
  const auto& grads = parameters.grads;
  const auto like_values = [&] { return allocate(values.sizes(), values.device()); };
  if (steps_ == 0) {
    mean_ = like_values().zero_();
    mean_square_ = like_values().zero_();
  }
  const auto steps = static_cast<double>(++steps_);
  if (const double clip = s.max_grad_norm / (norm + 1e-6); clip < 1) grads.mul_(clip);
  if (s.weight_decay != 0) values.mul_(1 - s.learning_rate * s.weight_decay);
  mean_.lerp_(grads, 1 - s.beta1);
  mean_square_.mul_(s.beta2).addcmul_(grads, grads, 1 - s.beta2);
  auto spread = like_values();
  at::sqrt_out(spread, mean_square_).div_(std::sqrt(1 - std::pow(s.beta2, steps))).add_(s.eps);
  values.addcdiv_(mean_, spread, -s.learning_rate / (1 - std::pow(s.beta1, steps)));
}

}  // namespace thoughtloop
