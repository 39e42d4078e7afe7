// Puts each row's key and value into its slot. In decoding, every row has a block of its own.

#include "kernels/cuda/block.h"
#include "kernels/cuda/slot.h"

namespace thoughtloop::cuda {
namespace {

using Row = Block<256>;

THOUGHTLOOP_ANYWHERE void store_row(const KvStore& job, Row block) {
  const Slot slot = job.slots[block.index];
  block.for_each(job.layer.heads * job.layer.head_dim, [=](int column) {
    const int head = column / job.layer.head_dim;
    const int64_t dim = column % job.layer.head_dim;
    key_at(slot, job.layer, head)[dim * slot.key_stride] =
        job.keys[block.index * job.key_stride + column];
    value_at(slot, job.layer, head)[dim] = job.values[block.index * job.value_stride + column];
  });
}

}  // namespace

void launch(const KvStore& job, Stream stream) {
  run_blocks<Row, store_row>(job, job.rows, stream);
}

}  // namespace thoughtloop::cuda
