#include "kernels/sampling.h"

#include "kernels/device_array.h"
#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {
namespace {

float scoring_temperature(const Draw& draw) { return draw.temperature > 0 ? draw.temperature : 1; }

std::vector<DrawnToken> draw_reference(const at::Tensor& logits, std::span<const Draw> draws) {
  const auto column = [&](const auto& field) {
    std::vector<double> numbers;
    for (const Draw& draw : draws) numbers.push_back(static_cast<double>(std::invoke(field, draw)));
    return to_tensor(numbers, logits.device()).unsqueeze(1);
  };
  const int64_t size = logits.size(1);
  const auto log_probs = (logits / column(scoring_temperature)).log_softmax(1);
  const auto probs = log_probs.exp();

  auto sorted = std::get<0>(probs.sort(1, true));
  const auto top_k = column(&Draw::top_k).to(at::kLong);
  sorted *= sorted >= sorted.gather(1, at::where(top_k > 0, top_k, size).clamp_max(size) - 1);
  const auto before = sorted.cumsum(1) - sorted;
  const auto needed = (sorted > 0) & (before < column(&Draw::top_p) * sorted.sum(1, true));
  const auto floor = sorted.masked_fill(~needed, 1).amin(1, true);

  const auto reached = (probs * (probs >= floor)).cumsum(1);
  const auto target = column(&Draw::uniform) * reached.narrow(1, size - 1, 1);
  const auto ids =
      at::where(column(&Draw::temperature) > 0,
                (reached <= target).sum(1, true).clamp_max(size - 1), logits.argmax(1, true));
  const auto entropies = -at::xlogy(probs, probs).sum(1, true);
  const auto table = to_vector<double>(at::cat({ids, log_probs.gather(1, ids), entropies}, 1));
  std::vector<DrawnToken> drawn;
  for (size_t at = 0; at < table.size(); at += 3) {
    drawn.push_back({static_cast<int32_t>(table[at]), static_cast<float>(table[at + 1]),
                     static_cast<float>(table[at + 2])});
  }
  return drawn;
}

std::vector<DrawnToken> draw_by_cuda(const at::Tensor& logits, std::span<const Draw> draws,
                                     cuda::Stream stream) {
  const DeviceArray<Draw> asked(draws, logits.device());
  const DeviceArray<float> probs(logits.numel(), logits.device());
  const DeviceArray<DrawnToken> drawn(asked.size(), logits.device());
  cuda::launch(cuda::Sampling{cuda_logits(logits), asked.data(), probs.data(), drawn.data()},
               stream);
  return drawn.download();
}

}  // namespace

std::vector<DrawnToken> draw_tokens(const at::Tensor& logits, std::span<const Draw> draws) {
  if (const auto stream = cuda_stream(logits.device())) return draw_by_cuda(logits, draws, *stream);
  const auto* kernels = fast_kernels(logits.device());
  if (!kernels) return draw_reference(logits, draws);
  std::vector<DrawnToken> drawn(draws.size());
  const Rows rows(logits);
  const int64_t size = logits.size(1);
  parallel_rows(logits, [&](int64_t row) {
    const Draw& draw = draws[row];
    const float temperature = scoring_temperature(draw);
    const auto softmax = kernels->softmax(rows[row], size, temperature);
    const int64_t id =
        draw.temperature > 0
            ? kernels->draw(rows[row], size, temperature, softmax.log_sum, draw.top_k, draw.top_p,
                            draw.uniform, thread_scratch(size))
            : std::max_element(rows[row], rows[row] + size) - rows[row];
    drawn[row] = {static_cast<int32_t>(id), rows[row][id] / temperature - softmax.log_sum,
                  softmax.entropy};
  });
  return drawn;
}

}  // namespace thoughtloop
