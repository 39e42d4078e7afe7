#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace thoughtloop {

// Whether the build had a LibTorch with CUDA, and the headers of NCCL and CUDA's libraries.
bool has_nccl();

// Null in a build without NCCL. It works on the GPU of the tensors that it is given.
c10::intrusive_ptr<c10d::Backend> nccl_backend(const c10::intrusive_ptr<c10d::Store>& store,
                                               int rank, int size,
                                               std::chrono::milliseconds timeout);

}  // namespace thoughtloop
