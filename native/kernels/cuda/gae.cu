// A thread for each step. Those at which an episode ends walk it.

#include "kernels/cuda/block.h"

namespace thoughtloop::cuda {
namespace {

using Steps = Block<64>;

THOUGHTLOOP_ANYWHERE void walk_episodes(const Gae& job, Steps block) {
  block.for_each(Steps::kThreads, [=](int thread) {
    const int64_t step = block.index * Steps::kThreads + thread;
    if (step < job.steps) walk_episode(job.arrays, job.settings, step);
  });
}

}  // namespace

void launch(const Gae& job, Stream stream) {
  run_blocks<Steps, walk_episodes>(job, pieces<int64_t>(job.steps, Steps::kThreads), stream);
}

}  // namespace thoughtloop::cuda
