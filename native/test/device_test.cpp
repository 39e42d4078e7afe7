// What a GPU needs of the engine. With "emulated-cuda" the CPU takes a GPU's every branch.

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include "kernels/sampling.h"
#include "test/random_model.h"
#include "test/workloads.h"

namespace thoughtloop::test {
namespace {

// The ATen calls of some work.
struct Calls {
  int64_t direct = 0;     // By the engine itself. On a GPU most are a kernel's launch.
  int64_t transfers = 0;  // Those of them that move a tensor between devices or wait for a number.
  std::string names;      // Of nested calls too.
};

template <typename Work>
Calls calls_of(const Work& work) {
  static thread_local Calls calls;
  static thread_local int depth;
  calls = {};
  const auto enter = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    const std::string name = call.name();
    calls.names += name + " ";
    if (depth++ > 0) return nullptr;
    ++calls.direct;
    const bool moves =
        name == "aten::to" && std::ranges::any_of(call.inputs(), &c10::IValue::isDevice);
    calls.transfers += moves || name == "aten::item";
    return nullptr;
  };
  const auto leave = [](const at::RecordFunction&, at::ObserverContext*) { --depth; };
  const auto handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave).needsInputs(true));
  work();
  at::removeCallback(handle);
  return calls;
}

Calls decoding_step(int64_t layers, int64_t rows) {
  const auto engine = random_engine({}, at::kFloat, layers);
  for (int64_t row = 0; row < rows; ++row) {
    engine->sampler().add({.prompt = std::make_shared<const PromptInput>(text(random_tokens(9))),
                           .settings = std::make_shared<const SampleSettings>(
                               SampleSettings{.max_new_tokens = 9, .mask = {.banned = {1}}})});
  }
  // The first step reads the prompts, and the second allocates the replies' blocks.
  for (int step = 0; step < 2; ++step) engine->sampler().step();
  return calls_of([&] { engine->sampler().step(); });
}

Calls training_step(int64_t layers, int64_t sequences) {
  const auto engine = random_engine({}, at::kFloat, layers);
  std::vector<ScoredSequence> all;
  while (std::ssize(all) < sequences) all.push_back({text(random_tokens(9)), random_tokens(4), {}});
  return calls_of([&] {
    engine->open_pass(all, {});
    engine->pass().backward({.log_probs = engine->pass().forward().outputs.log_probs});
    engine->close_pass();
    engine->step({0.01, 0.9, 0.999, 1e-8, 0, 1}, {0.01, 0.9, 0.999, 1e-8, 0, 1});
  });
}

}  // namespace

TEST(kernels_match_their_twins) {
  for (const Workload& workload : workloads()) {
    const double gap = gap_to_twin(workload, Size::kSmall);
    TORCH_CHECK(gap <= workload.tolerance, workload.name, ": off by ", gap);
  }
}

TEST(nothing_is_copied_to_or_from_the_host_for_each_layer_or_row) {
  for (const auto step : {decoding_step, training_step}) {
    const Calls few = step(2, 2), many = step(5, 11);
    EXPECT(few.transfers > 0 && many.transfers == few.transfers);
  }
}

CUDA_TEST(nothing_is_launched_for_each_row) {
  for (const auto step : {decoding_step, training_step}) {
    const Calls few = step(2, 2), many = step(2, 11);
    EXPECT(few.direct > 0 && many.direct == few.direct);
  }
}

CUDA_TEST(a_pass_attends_by_a_fused_kernel_of_atens) {
  const auto pass =
      std::ranges::find(workloads(), std::string("attention: a pass, both ways"), &Workload::name);
  const std::string names = calls_of(prepared(*pass, Size::kSmall)).names;
  EXPECT(names.find(test_device.is_cpu() ? "flash_attention" : "efficient_attention") !=
         names.npos);
}

// The sampler stops at a log-prob that is not finite, and must get that far.
TEST(logits_that_are_not_numbers_draw_a_token_in_range) {
  const auto logits = at::full({3, 1500}, NAN).to(test_device);
  const Draw draws[] = {{0, 1, 0, 0.5}, {1, 1, 0, 0.5}, {1, 0.5, 3, 0.5}};
  for (const DrawnToken& token : draw_tokens(logits, draws)) {
    EXPECT(token.id >= 0 && token.id < 1500 && !std::isfinite(token.log_prob));
  }
}

}  // namespace thoughtloop::test
