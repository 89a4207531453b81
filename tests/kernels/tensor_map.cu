// Copies the 4 by 8 tile at row 2, column 8 with the tensor memory accelerator.
#include <cuda.h>

__global__ void fetch_tile(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int tile[32];
  __shared__ alignas(8) unsigned long long barrier;
  unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier), done = 0;
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(at) : "memory");
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&map), "r"(8), "r"(2), "r"(at) : "memory");
  while (!done)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(at) : "memory");
  for (int i = 0; i < 32; ++i) out[i] = tile[i];
}
