#include "engine/nccl_backend.h"

namespace thoughtloop {

c10::intrusive_ptr<c10d::Backend> nccl_backend(const c10::intrusive_ptr<c10d::Store>&, int, int,
                                               std::chrono::milliseconds) {
  return {};
}

}  // namespace thoughtloop
