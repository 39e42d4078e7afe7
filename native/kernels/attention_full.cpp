#include "kernels/attention_full.h"

#include "kernels/dispatch.h"

namespace thoughtloop {
namespace {

constexpr int64_t kRowsPerTile = 96;

// The causal kernel hides nothing from rows that are all as deep as the last key.
at::Tensor attend_by_kernel(const cpu::Table& kernels, const at::Tensor& queries,
                            const at::Tensor& keys, const at::Tensor& values) {
  const int64_t heads = queries.size(0), rows = queries.size(1), dim = queries.size(2);
  const int64_t tiles = divide_up(rows, kRowsPerTile);
  // An odd number of cache lines apart, so that a key's numbers do not compete for one cache set.
  const auto columns = at::empty({heads, dim, (divide_up(rows, 16) | 1) * 16});
  columns.slice(2, 0, rows).copy_(keys.transpose(1, 2));
  const auto packed_values = values.contiguous();
  const auto output = at::empty({rows, heads, dim}).transpose(0, 1);
  const auto log_sums = at::empty({heads, rows});
  const std::vector<int32_t> depths(rows, static_cast<int32_t>(rows - 1));
  parallel_tasks(heads * tiles, [&](int64_t task) {
    const int64_t head = task / tiles, first_row = task % tiles * kRowsPerTile;
    const int64_t last_row = std::min(first_row + kRowsPerTile, rows);
    const cpu::Keys all{.keys = Rows(columns)[head],
                        .key_stride = columns.stride(1),
                        .values = Rows(packed_values)[head],
                        .start = 0,
                        .length = rows,
                        .first_row = first_row,
                        .last_row = last_row,
                        .key_grads = nullptr,
                        .value_grads = nullptr};
    kernels.attend({.first_row = first_row,
                    .last_row = last_row,
                    .group = 1,
                    .head_dim = dim,
                    .is_paired = false,
                    .scale = 1 / std::sqrt(static_cast<float>(dim)),
                    .window = rows,
                    .depths = depths.data(),
                    .spans = &all,
                    .span_count = 1,
                    .queries = Rows(queries)[head],
                    .query_stride = queries.stride(1),
                    .output = Rows(output)[head],
                    .output_stride = output.stride(1),
                    .log_sums = Rows(log_sums)[head],
                    .log_sum_stride = 1,
                    .output_grads = nullptr,
                    .query_grads = nullptr,
                    .query_grad_stride = 0,
                    .grad_stride = 0},
                   thread_scratch(cpu::attention_scratch(kRowsPerTile, dim)));
  });
  return output;
}

}  // namespace

at::Tensor attend_to_all(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values) {
  const auto* kernels = fast_kernels(queries.device());
  if (kernels && !queries.requires_grad() && !keys.requires_grad() && !values.requires_grad())
    return attend_by_kernel(*kernels, queries, keys, values);
  return at::scaled_dot_product_attention(queries.unsqueeze(0), keys.unsqueeze(0),
                                          values.unsqueeze(0))[0];
}

}  // namespace thoughtloop
