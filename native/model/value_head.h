#pragma once

#include "model/config.h"
#include "model/parameters.h"

namespace thoughtloop {

// A linear read-out of the expected return, starting at zero. It normalises the hidden state to
// unit RMS first, so that one learning rate suits models whose final norms differ widely in scale.
class ValueHead {
 public:
  explicit ValueHead(const DecoderConfig& config);

  // [rows, hidden] -> [rows]
  at::Tensor forward(const at::Tensor& hidden) const;

  // Adds to the head's gradients, and to `hidden_grad` if that is defined.
  void backward(const at::Tensor& hidden, const at::Tensor& value_grads,
                const at::Tensor& hidden_grad) const;

  Parameters parameters;

 private:
  Parameter weight_;  // [hidden, 1]
  Parameter bias_;
  at::Tensor ones_;
};

}  // namespace thoughtloop
