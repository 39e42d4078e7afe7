#include "kernels/attention.h"

#include "engine/batch_builder.h"
#include "kernels/attention_full.h"
#include "test/random_inputs.h"

namespace thoughtloop::test {

namespace {

// The oracle is ATen's own attention on each sequence alone, differentiated by autograd.
void expect_tree_attention_to_match(bool is_paired) {
  // In pairs, the forward pass rounds only these, but the backward pass also what it has computed.
  const auto random_numbers = [&](at::IntArrayRef shape) {
    return at::randn(shape).to(is_paired ? at::kBFloat16 : at::kFloat).to(at::kFloat);
  };
  const double gradient_tolerance = is_paired ? 6e-3 : 2e-5;
  for (const auto& [kv_heads, group, dim, longest, window] : {std::tuple{1, 1, 2, 130, 2},
                                                              {3, 3, 64, 130, 999},
                                                              {2, 7, 22, 130, 17},
                                                              {1, 3, 10, 1100, 9999},
                                                              {1, 1, 10, 1100, 200}}) {
    PrefixTree tree;
    std::vector<PrefixNode*> ends, nodes;
    for (auto [prompt, tokens, mask] : random_family(7, longest)) {
      prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
      ends.push_back(tree.insert(tree.root(), placed(prompt)->keys, placed(prompt)));
    }
    for (PrefixNode* end : ends) {
      for (PrefixNode* node : path_to(end)) {
        if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
      }
    }
    const int64_t rows = count_tokens(nodes);
    KvShape shape{.is_paired = is_paired};
    shape.add_layer(5, 6);
    shape.add_layer(kv_heads, dim);
    const AttentionScope scope{1, 0.2F, window};
    const auto block = std::make_shared<KvBlock>(shape, rows, at::kCPU);
    const auto layout = batch_of(nodes, block, {}).layout;

    const auto q = random_numbers({rows, kv_heads * group * dim}).requires_grad_();
    const auto kv = random_numbers({rows, 2 * kv_heads * dim}).requires_grad_();
    auto expected = at::zeros(q.sizes());
    for (PrefixNode* end : ends) {
      std::vector<at::Tensor> parts;
      for (const PrefixNode* node : path_to(end)) {
        parts.push_back(at::arange(node->kv.length) + node->kv.offset);
      }
      const auto own = at::cat(parts);
      const auto heads = [&, size = dim](const at::Tensor& all) {
        return all.index({own}).unflatten(1, {-1, size}).transpose(0, 1);
      };
      const auto seen = at::ones({own.size(0), own.size(0)}, at::kBool).tril().triu(1 - window);
      const auto output = at::scaled_dot_product_attention(heads(q), heads(kv.chunk(2, 1)[0]),
                                                           heads(kv.chunk(2, 1)[1]), seen, 0, false,
                                                           scope.scale, true);
      expected = expected.index_copy(0, own, output.transpose(0, 1).flatten(1));
    }
    const auto grad = random_numbers(q.sizes()), q_grad = at::empty_like(grad);
    expected.backward(grad);

    store_keys_and_values(layout, 1, kv.detach().chunk(2, 1)[0], kv.detach().chunk(2, 1)[1]);
    const Attended attended = attend(layout, scope, q.detach());
    attend_backward(layout, scope, q.detach(), attended, grad, q_grad);
    EXPECT_CLOSE(attended.output, expected, 1e-5);
    EXPECT_CLOSE(q_grad, q.grad(), gradient_tolerance);
    EXPECT_CLOSE(block->grads(1), kv.grad(), gradient_tolerance);
  }
}

}  // namespace

TEST(tree_attention_matches_each_sequence_alone) { expect_tree_attention_to_match(false); }

TEST_IF(bf16_tree_attention_matches_each_sequence_alone,
        multiplies_pairs(at::kBFloat16, tested_device)) {
  expect_tree_attention_to_match(true);
}

CPU_KERNEL_TEST(full_attention_matches_a_plain_softmax) {
  for (const auto& [heads, rows, dim] :
       {std::tuple{1, 1, 2}, {3, 97, 22}, {2, 512, 80}, {2, 1100, 64}}) {
    // Laid out as a vision tower's projection gives them.
    const auto parts = (2 * at::randn({rows, 3, heads, dim})).permute({1, 2, 0, 3});
    const auto exact = parts.to(at::kDouble);
    const auto weights = (exact[0].matmul(exact[1].mT()) / std::sqrt(dim)).softmax(2);
    EXPECT_CLOSE(attend_to_all(parts[0], parts[1], parts[2]), weights.matmul(exact[2]), 1e-5);
  }
}

}  // namespace thoughtloop::test
