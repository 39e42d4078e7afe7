#include "check/workloads.h"

#include "check/random_model.h"
#include "kernels/attention_flash.h"
#include "kernels/gae.h"
#include "kernels/gpu.h"
#include "kernels/log_probs.h"
#include "kernels/packed_weight.h"
#include "kernels/recurrence.h"
#include "kernels/sampling.h"

namespace thoughtloop::check {
namespace {

// The small sizes fill no block evenly. The real ones are Qwen2.5-1.5B's.
int64_t choose(Size size, int64_t small, int64_t real) {
  return size == Size::kSmall ? small : real;
}

double random_share() { return static_cast<double>(between(0, 999'999)) / 1e6; }

at::Tensor random_numbers(at::IntArrayRef shape) { return at::randn(shape).to(tested_device); }

// Every seventh token is masked.
at::Tensor random_logits(Size size) {
  const auto logits = at::randn({choose(size, 40, 100), choose(size, 2500, 151'936)}) * 5;
  logits.slice(1, 0, std::nullopt, 7).fill_(-INFINITY);
  return logits.to(tested_device);
}

Run prepare_gae(Size size) {
  GaeInput input;
  for (int64_t left = choose(size, 150, 8192); left > 0; --left) {
    input.lengths.push_back(static_cast<int32_t>(between(1, choose(size, 9, 256))));
    input.rewards.push_back(random_share());
    input.bootstraps.push_back(random_share());
    const bool continues = left > 1 && between(0, 3) > 0;
    input.ends.push_back(continues ? StepEnd::kContinues : static_cast<StepEnd>(between(1, 2)));
    std::generate_n(std::back_inserter(input.values), input.lengths.back(), random_share);
  }
  return [input, device = tested_device] {
    const auto [advantages, returns] = gae(input, {0.9, 0.8, 0.99, 0.95, true, false}, device);
    return std::vector{to_tensor(advantages, at::kCPU), to_tensor(returns, at::kCPU)};
  };
}

Run prepare_sampling(Size size, bool cuts) {
  const auto logits = random_logits(size);
  std::vector<Draw> draws;
  for (int64_t row = 0; row < logits.size(0); ++row) {
    draws.push_back(
        {row % 5 ? 0.8F : 0, cuts && row % 2 ? 0.9F : 1, cuts ? row % 3 * 4 : 0, random_share()});
  }
  return [=] {
    std::vector<float> ids, log_probs, entropies;
    for (const DrawnToken& token : draw_tokens(logits, draws)) {
      ids.push_back(static_cast<float>(token.id));
      log_probs.push_back(token.log_prob);
      entropies.push_back(token.entropy);
    }
    return std::vector{at::tensor(ids), at::tensor(log_probs), at::tensor(entropies)};
  };
}

Run prepare_log_probs(Size size) {
  const auto logits = random_logits(size);
  const auto tokens = (at::randint(300, {logits.size(0)}, at::kLong) * 7 + 1).to(tested_device);
  return [=] {
    const auto gradients = allocate(logits.sizes(), logits.device()).copy_(logits);
    const auto entropy_grads = allocate(logits.sizes(), logits.device());
    const auto scores = score_tokens_with_grads(gradients, tokens, 0.7F, entropy_grads);
    return std::vector{scores.log_probs, scores.entropies, gradients, entropy_grads};
  };
}

// The workloads use the second layer, which is unlike the first.
KvShape two_layers(int64_t head_dim) {
  KvShape shape;
  shape.add_layer(1, 3);
  shape.add_layer(2, head_dim);
  return shape;
}

AttentionScope second_layer(const KvShape& shape, int64_t window) {
  return {1, 1 / std::sqrt(static_cast<float>(shape.layers[1].head_dim + 1)), window};
}

KvRange random_range(const KvShape& shape, int64_t slots, int64_t offset, int64_t length) {
  const auto block = std::make_shared<KvBlock>(shape, slots, tested_device);
  for (const auto& part : {block->keys(1), block->values(1)}) part.copy_(at::randn(part.sizes()));
  return {block, offset, length};
}

// A layer's queries, keys and values are columns of one matrix.
std::vector<at::Tensor> random_qkv(const AttentionLayout& layout, int64_t group) {
  const auto [first, heads, dim] = layout.writes[0].block->layer(1);
  const int64_t width = heads * dim;
  return random_numbers({std::ssize(layout.depths), (group + 2) * width})
      .split_with_sizes({group * width, width, width}, 1);
}

// Groups of replies that share a prompt. Each has a block of its own and adds `rows` tokens to it.
Run prepare_sampler_attention(Size size, int64_t rows, int64_t window) {
  const KvShape shape = two_layers(choose(size, rows == 1 ? cuda::kMaxHeadDim : 22, 128));
  const int64_t prompt = choose(size, 300, 1024), replies = rows == 1 ? 8 : 1;
  AttentionLayout layout{.is_sampling = true};
  for (int64_t group = 0; group < choose(size, 2, rows == 1 ? 8 : 2); ++group) {
    const int64_t first = std::ssize(layout.depths);
    layout.spans.push_back(
        {random_range(shape, prompt + 9, 5, prompt), 0, first, first + replies * rows});
    for (int64_t row = first; row < first + replies * rows; row += rows) {
      const int64_t before = between(0, 63);
      const KvRange own = random_range(shape, 63 + rows, 0, before + rows);
      layout.spans.push_back({own, prompt, row, row + rows});
      layout.writes.push_back({own.block, before, rows});
      for (int64_t at = 0; at < rows; ++at) layout.depths.push_back(prompt + before + at);
    }
  }
  std::ranges::stable_sort(layout.spans, {}, &AttentionLayout::Span::start);
  return
      [layout, scope = second_layer(shape, window), qkv = random_qkv(layout, choose(size, 3, 6))] {
        store_keys_and_values(layout, 1, qkv[1], qkv[2]);
        return std::vector{attend(layout, scope, qkv[0]).output};
      };
}

// A micro-batch of replies to a prompt that an earlier one computed.
Run prepare_pass_attention(Size size, int64_t window) {
  const KvShape shape = two_layers(choose(size, 32, 128));
  const AttentionScope scope = second_layer(shape, window);
  const int64_t prompt = choose(size, 70, 1024), reply = choose(size, 13, 128), rows = 4 * reply;
  const KvRange shared = random_range(shape, prompt + 9, 5, prompt);
  const KvRange own = random_range(shape, rows, 0, rows);
  AttentionLayout layout{.spans = {{shared, 0, 0, rows}}, .writes = {own}};
  for (int64_t row = 0; row < rows; row += reply) {
    layout.spans.push_back({{own.block, row, reply}, prompt, row, row + reply});
    for (int64_t at = 0; at < reply; ++at) layout.depths.push_back(prompt + at);
  }
  const auto qkv = random_qkv(layout, choose(size, 3, 6));
  return [=, grads = random_numbers(qkv[0].sizes())] {
    store_keys_and_values(layout, 1, qkv[1], qkv[2]);
    const Attended attended = attend(layout, scope, qkv[0]);
    const auto query_grads = allocate(grads.sizes(), grads.device());
    attend_backward(layout, scope, qkv[0], attended, grads, query_grads);
    return std::vector{attended.output, query_grads, shared.block->take_grads(1),
                       own.block->take_grads(1)};
  };
}

// A prompt goes on from one kept state to another. Replies follow it, and one of them forks.
Run prepare_recurrence(Size size, RecurrenceKind kind) {
  const int64_t heads = choose(size, 3, 16), keys = choose(size, 6, 128),
                values = choose(size, 19, 128);
  const int64_t prompt = choose(size, 20, 256), reply = choose(size, 2, 64),
                rows = prompt + 5 * reply;
  auto x = at::randn({rows, heads, 2 * keys + values + 2});
  x.narrow(2, 0, 2 * keys).div_(std::sqrt(keys));
  x.select(2, -2).abs_().mul_(-0.1);
  x.select(2, -1).sigmoid_();
  const bool convolves = kind == RecurrenceKind::kConvolution;
  x = convolves ? random_numbers({rows, choose(size, 1100, 6144)}) : x.flatten(1).to(tested_device);
  const auto recurrence = convolves ? Recurrence::convolution(random_numbers({4, x.size(1)}), 7)
                                    : Recurrence::delta_rule(heads, keys, values, 7);
  const auto random_state = [&] {
    const auto both = random_numbers({2, 7 + recurrence.state_size()});
    return std::make_shared<RecurrentState>(RecurrentState{both[0], both[1]});
  };
  const auto from = random_state(), to = random_state();
  RunLayout layout{{{0, prompt, -1, from, to}}};
  for (const int64_t parent : {0, 1, 1, 0, -1})
    layout.runs.push_back({prompt + (std::ssize(layout.runs) - 1) * reply, reply, parent});
  return [=, grads = random_numbers({rows, convolves ? x.size(1) : heads * values})] {
    const auto walked = recurrence.forward(layout, x);
    return std::vector{walked.y, recurrence.backward(layout, walked, grads), to->values,
                       from->grads};
  };
}

Run prepare_quantised(Size size, Quantisation how, at::ScalarType dtype) {
  const int64_t outputs = choose(size, 37, 8960), inputs = choose(size, 320, 1536);
  const PackedWeight weight(quantise(at::randn({outputs, inputs}), how), dtype, tested_device);
  const auto x = random_numbers({choose(size, 5, 64), inputs});
  const auto y = random_numbers({x.size(0), outputs - 32});
  return [=] { return std::vector{weight.multiply(x), weight.multiply_backward(y, 32)}; };
}

// The gradients span many decades, and the second step reads what the first stored.
Run prepare_adamw(Size size) {
  const int64_t count = choose(size, 20'001, 1 << 23);
  const Parameters parameters(count, tested_device);
  parameters.values.copy_(at::randn({count}) * 0.01);
  const auto grads = (at::randn({2, count}) * (at::randn({count}) * 4).exp()).to(tested_device);
  return [=, optimiser = AdamW()]() mutable {
    for (const auto& each : grads.unbind()) {
      parameters.grads.copy_(each);
      optimiser.step(parameters, 4, {0.01, 0.9, 0.999, 1e-3, 5, 1, true});
    }
    std::vector results{parameters.values};
    for (const auto& [name, tensor] : optimiser.state("")) results.push_back(tensor);
    return results;
  };
}

// A whole engine, in bf16 on a GPU and in float32 as the reference.
std::shared_ptr<Engine> engine_for(Size size, int64_t head_dim) {
  auto config = random_config(tested_device.is_cpu() ? at::kFloat : at::kBFloat16, 2, head_dim);
  std::get<AttentionSpec>(config.layers[0].blocks[0].kind).window = choose(size, 25, 512);
  config.hidden = choose(size, 40, 1536);
  for (LayerSpec& layer : config.layers) layer.blocks[1].kind = MlpSpec{choose(size, 1100, 8960)};
  return random_engine({.batch_tokens = choose(size, 48, 4096), .cache_bytes = 1 << 26}, config);
}

Run prepare_training(Size size, int64_t head_dim) {
  return [engine = engine_for(size, head_dim),
          sequences = random_family(choose(size, 6, 64), choose(size, 60, 1000))] {
    engine->clear_gradients();
    accumulate(*engine, sequences);
    return std::vector{to_tensor(engine->score(sequences, 1, Weights::kPolicy).log_probs, at::kCPU),
                       gradients(*engine)};
  };
}

// Rounding may change which tokens are drawn, so the result is each one's log-prob as it was drawn,
// relative to its log-prob in a pass.
Run prepare_decoding(Size size, int64_t head_dim) {
  auto asks = random_asks(choose(size, 5, 64), choose(size, 12, 64));
  asks.resize(asks.size() + 5, asks[0]);
  return [engine = engine_for(size, head_dim), asks] {
    std::vector<float> ratios;
    const auto samples = sample_all(*engine, asks);
    std::vector<ScoredSequence> sequences;
    for (size_t index = 0; index < asks.size(); ++index) {
      sequences.push_back(
          {text(asks[index].prompt), samples[index].tokens, asks[index].settings.mask});
    }
    const auto scored = engine->score(sequences, asks[0].settings.temperature, Weights::kPolicy);
    auto next = scored.log_probs.begin();
    for (const Sample& sample : samples) {
      for (const float log_prob : sample.log_probs)
        ratios.push_back(std::exp(std::abs(log_prob - *next++)));
    }
    return std::vector{to_tensor(ratios, at::kCPU).amax(0, true)};
  };
}

}  // namespace

bool Workload::suits(at::Device device) const {
  if (path >= FastPath::kFlashAttention) return has_flash_attention(device);
  return !multiplies_bf16 || device.is_cpu() || gpu_of(device).capability() >= 80;
}

const std::vector<Workload>& workloads() {
  using enum FastPath;
  const auto with = [](auto prepare, auto... choices) {
    return [=](Size size) { return prepare(size, choices...); };
  };
  const auto quantised = [&](Quantisation how, at::ScalarType dtype) {
    return with(prepare_quantised, how, dtype);
  };
  static const std::vector<Workload> all{
      {kGae, "GAE", prepare_gae, 1e-12},
      {kSampling, "sampling", with(prepare_sampling, false), 1e-4, 0.02},
      {kSampling, "sampling with top-k and top-p", with(prepare_sampling, true), 1e-4, 0.02},
      {kLogProbs, "log-probs and gradients", prepare_log_probs, 1e-4},
      {kDequantising, "NF4 in float32, both ways", quantised(Quantisation::kNf4, at::kFloat), 2e-5},
      {kDequantising, "NF4 in bf16, both ways", quantised(Quantisation::kNf4, at::kBFloat16), 1e-2,
       0, true},
      {kDequantising, "int8 in float32, both ways", quantised(Quantisation::kInt8, at::kFloat),
       2e-5},
      {kDequantising, "int8 in bf16, both ways", quantised(Quantisation::kInt8, at::kBFloat16),
       1e-2, 0, true},
      {kEightBitAdamW, "8-bit AdamW, two steps", prepare_adamw, 1e-5, 2e-4},
      {kRecurrences, "a convolution, both ways",
       with(prepare_recurrence, RecurrenceKind::kConvolution), 2e-5},
      {kRecurrences, "the delta rule, both ways",
       with(prepare_recurrence, RecurrenceKind::kDeltaRule), 1e-4},
      {kFloat32Attention, "attention: a decoding step",
       with(prepare_sampler_attention, 1, kNoWindow), 2e-5},
      {kFloat32Attention, "attention: a prefill chunk",
       with(prepare_sampler_attention, 250, kNoWindow), 2e-5},
      {kFloat32Attention, "attention: prefill in a window",
       with(prepare_sampler_attention, 250, 40), 2e-5},
      {kFloat32Attention, "attention: a pass, both ways", with(prepare_pass_attention, kNoWindow),
       1e-4},
      {kFloat32Attention, "attention: a pass in a window", with(prepare_pass_attention, 9), 1e-4},
      {kFlashAttention, "bf16 training, heads of 64", with(prepare_training, 64), 0.08},
      {kFlashAttention, "bf16 training, heads of 128", with(prepare_training, 128), 0.08},
      {kGraphs, "bf16 decoding, heads of 64", with(prepare_decoding, 64), 0.15},
      {kGraphs, "bf16 decoding, heads of 128", with(prepare_decoding, 128), 0.15}};
  return all;
}

Run prepared(const Workload& workload, Size size) {
  seed_everything();
  return workload.prepare(size);
}

double gap_to_reference(const Workload& workload, Size size) {
  const auto run = [&] { return prepared(workload, size)(); };
  const auto actual = run(), expected = by_reference(run);
  double gap = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    if (actual[index].sizes() != expected[index].sizes()) return INFINITY;
    const auto wanted = expected[index].to(at::kDouble).flatten();
    const auto errors = (actual[index].cpu().flatten() - wanted).abs() / wanted.abs().max();
    if (!errors.isfinite().all().item<bool>()) return INFINITY;
    const auto excused =
        static_cast<int64_t>(workload.tipped * static_cast<double>(errors.numel()));
    gap = std::max(gap, std::get<0>(errors.topk(excused + 1)).min().item<double>());
  }
  return gap;
}

}  // namespace thoughtloop::check
