#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "engine/engine.h"
#include "test/harness.h"

namespace thoughtloop::test {

// Any tensor that is asked for, the same every time.
class RandomWeights final : public WeightSource {
 public:
  bool has(const std::string&) const override { return true; }
  at::Tensor read(const std::string& name, at::IntArrayRef shape) const override {
    auto generator = at::detail::createCPUGenerator(std::hash<std::string>{}(name));
    const double mean = name.find("norm") == std::string::npos ? 0 : 1;
    return at::empty(shape).normal_(mean, 0.2, generator).to(at::kBFloat16);
  }
};

inline constexpr int32_t kVocabulary = 53;

inline std::unique_ptr<Engine> random_engine(Limits limits = {}, at::ScalarType dtype = at::kFloat,
                                             int64_t layers = 2) {
  const DecoderConfig config{.vocabulary = kVocabulary,
                             .hidden = 22,
                             .intermediate = 37,
                             .layers = layers,
                             .heads = 6,
                             .kv_heads = 2,
                             .head_dim = 6,
                             .context = 1024,
                             .norm_eps = 1e-6F,
                             .qkv_bias = true,
                             .output_bias = true,
                             .mlp_bias = false,
                             .qk_norm = true,
                             .tied_embeddings = false,
                             .rope_frequencies = {1, 0.1F, 0.01F},
                             .rope_axes = {0, 0, 0},
                             .rope_scale = 1,
                             .dtype = dtype,
                             .device = test_device};
  LoraTargets targets;
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    for (const Projection projection : {kQkv, kOutput, kGateUp, kDown}) {
      for (const auto& module : projection_shape(config, layer, projection).modules) {
        targets[module.path] = {3, 0.7F};
      }
    }
  }
  auto engine = std::make_unique<Engine>(config, RandomWeights{}, limits);
  engine->load_adapter(targets, RandomWeights{});
  return engine;
}

inline std::vector<int32_t> random_tokens(int64_t count, int32_t kinds = kVocabulary) {
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(between(0, kinds - 1));
  return tokens;
}

inline PromptInput text(std::vector<int32_t> tokens) { return {std::move(tokens), {}}; }

inline std::shared_ptr<const Prompt> placed(const PromptInput& input) {
  return std::make_shared<Prompt>(input, DecoderConfig{.device = at::kCPU});
}

inline std::vector<std::shared_ptr<const Prompt>> prompts_of(
    const std::vector<ScoredSequence>& sequences) {
  std::vector<std::shared_ptr<const Prompt>> prompts;
  for (const auto& sequence : sequences) prompts.push_back(placed(sequence.prompt));
  return prompts;
}

// Prompts cut from one stem, and replies over two tokens, so that they share in every way.
inline std::vector<ScoredSequence> random_family(int64_t count, int64_t longest = 130) {
  const auto stem = random_tokens(longest, 2);
  std::vector<ScoredSequence> sequences;
  while (std::ssize(sequences) < count) {
    const int64_t length = between(0, 1) ? between(1, longest) : longest - 30;
    sequences.push_back(
        {text({stem.begin(), stem.begin() + length}), random_tokens(between(1, 12), 2), {}});
  }
  return sequences;
}

inline at::Tensor as_tensor(const std::vector<float>& numbers) {
  return to_tensor(numbers, at::kCPU);
}

}  // namespace thoughtloop::test
