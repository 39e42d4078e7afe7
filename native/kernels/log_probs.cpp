#include "kernels/log_probs.h"

#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {
namespace {

TokenScores score_reference(const at::Tensor& logits, const at::Tensor& tokens, float temperature,
                            bool with_slopes, const at::Tensor& entropy_slopes) {
  const auto log_probs = (logits / temperature).log_softmax(1);
  const auto probs = log_probs.exp();
  const auto finite_log_probs = log_probs.masked_fill(probs == 0, 0);
  const auto entropies = -(probs * finite_log_probs).sum(1, true);
  const auto drawn = tokens.unsqueeze(1);
  if (with_slopes) {
    logits.copy_((at::zeros_like(probs).scatter_(1, drawn, 1) - probs) / temperature);
  }
  if (entropy_slopes.defined()) {
    entropy_slopes.copy_(probs * (finite_log_probs + entropies) / -temperature);
  }
  return {log_probs.gather(1, drawn).squeeze(1), entropies.squeeze(1)};
}

TokenScores score(const at::Tensor& logits, const at::Tensor& tokens, float temperature,
                  bool with_slopes, const at::Tensor& entropy_slopes) {
  const auto device = logits.device();
  const auto* kernels = fast_kernels(device);
  const auto stream = cuda_stream(device);
  if (!kernels && !stream) {
    return score_reference(logits, tokens, temperature, with_slopes, entropy_slopes);
  }
  const int64_t size = logits.size(1);
  TokenScores scores{allocate({logits.size(0)}, device), allocate({logits.size(0)}, device)};
  const Rows rows(logits), log_probs(scores.log_probs), entropies(scores.entropies);
  const int64_t* drawn = tokens.const_data_ptr<int64_t>();
  if (stream) {
    const bool with_entropy = entropy_slopes.defined();
    cuda::launch(
        cuda::Scoring{.logits = cuda_logits(logits),
                      .tokens = drawn,
                      .temperature = temperature,
                      .log_probs = log_probs.first,
                      .entropies = entropies.first,
                      .with_slopes = with_slopes,
                      .entropy_slopes = with_entropy ? Rows(entropy_slopes).first : nullptr,
                      .entropy_slope_stride = with_entropy ? entropy_slopes.stride(0) : 0},
        *stream);
    return scores;
  }
  parallel_rows(logits, [&](int64_t row) {
    const auto softmax = kernels->softmax(rows[row], size, temperature);
    *log_probs[row] = rows[row][drawn[row]] / temperature - softmax.log_sum;
    *entropies[row] = softmax.entropy;
    if (!with_slopes) return;
    kernels->softmax_slopes(rows[row], size, temperature, softmax, drawn[row],
                            entropy_slopes.defined() ? Rows(entropy_slopes)[row] : nullptr);
  });
  return scores;
}

}  // namespace

TokenScores score_tokens(const at::Tensor& logits, const at::Tensor& tokens, float temperature) {
  return score(logits, tokens, temperature, false, {});
}

TokenScores score_tokens_with_slopes(const at::Tensor& logits, const at::Tensor& tokens,
                                     float temperature, const at::Tensor& entropy_slopes) {
  return score(logits, tokens, temperature, true, entropy_slopes);
}

std::pair<at::Tensor, at::Tensor> kl_with_slopes(const at::Tensor& logits,
                                                 const at::Tensor& reference_logits,
                                                 float temperature) {
  auto gaps = (logits / temperature).log_softmax(1);
  const auto probs = gaps.exp();
  gaps.sub_((reference_logits / temperature).log_softmax(1)).masked_fill_(probs == 0, 0);
  const auto kl = (probs * gaps).sum(1, true);
  return {kl.squeeze(1), gaps.sub_(kl).mul_(probs).div_(temperature)};
}

}  // namespace thoughtloop
