// Decodes an NF4 or int8 matrix for one product, a block for each row.

#include "kernels/cuda/block.h"

namespace thoughtloop::cuda {
namespace {

using Row = Block<256>;

// To the nearest, and from a tie to the even.
THOUGHTLOOP_ANYWHERE uint16_t round_to_bf16(float number) {
  const auto bits = same_bits<uint32_t>(number);
  // A GPU's NaN has every low bit set, and would carry into the sign.
  return number != number ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

THOUGHTLOOP_ANYWHERE void dequantise_row(const Dequantising& job, Row block) {
  const uint8_t* codes = job.codes + block.index * job.row_bytes;
  const float* scales = job.scales + block.index * job.scale_runs;
  const int64_t first = block.index * job.inputs;
  block.for_each(job.inputs, [=](int input) {
    const float code = job.codebook ? job.codebook[codes[input >> 1] >> (input & 1 ? 0 : 4) & 15]
                                    : static_cast<int8_t>(codes[input]);
    const float weight = code * scales[input >> job.scale_shift];
    if (job.to_bf16) {
      static_cast<uint16_t*>(job.weights)[first + input] = round_to_bf16(weight);
    } else {
      static_cast<float*>(job.weights)[first + input] = weight;
    }
  });
}

}  // namespace

void launch(const Dequantising& job, Stream stream) {
  run_blocks<Row, dequantise_row>(job, job.outputs, stream);
}

}  // namespace thoughtloop::cuda
