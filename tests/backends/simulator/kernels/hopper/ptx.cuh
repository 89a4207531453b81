// One function for each instruction.
#pragma once
#include <cuda.h>
using u32 = unsigned;
using u64 = unsigned long long;
#define INLINE __device__ __forceinline__
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

INLINE u32 in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }
INLINE u32 in_block(const void* pointer, u32 rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(in_shared(pointer)), "r"(rank));
  return address;
}
INLINE void init(u64* barrier, u32 count) { PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(in_shared(barrier)), "r"(count)); }
INLINE void arrive(u64* barrier) { PTX("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(in_shared(barrier))); }
INLINE void arrive_in(u64* barrier, u32 rank) {
  PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank)));
}
INLINE void expect(u64* barrier, u32 bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(barrier)), "r"(bytes));
}
INLINE bool try_wait(u64* barrier, u32 parity) {
  u32 done;
  PTX("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(done) : "r"(in_shared(barrier)), "r"(parity));
  return done;
}
INLINE void wait(u64* barrier, u32 parity) { while (!try_wait(barrier, parity)) {} }
INLINE void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }
INLINE void proxy_fence() { PTX("fence.proxy.async;" ::); }
INLINE void bulk_commit() { PTX("cp.async.bulk.commit_group;" ::); }
INLINE void bulk_wait() { PTX("cp.async.bulk.wait_group 0;" ::); }
INLINE void bulk_wait_for_reads() { PTX("cp.async.bulk.wait_group.read 0;" ::); }
INLINE void load_tile(void* to, const CUtensorMap* map, int x, int y, u64* barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
      ::"r"(in_shared(to)), "l"(map), "r"(x), "r"(y), "r"(in_shared(barrier)));
}
INLINE void store_tile(const CUtensorMap* map, int x, int y, const void* from) {
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      ::"l"(map), "r"(x), "r"(y), "r"(in_shared(from)));
}
INLINE void wgmma_fence() { PTX("wgmma.fence.sync.aligned;" ::); }
INLINE void wgmma_commit() { PTX("wgmma.commit_group.sync.aligned;" ::); }
template <int PENDING> INLINE void wgmma_wait() { PTX("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING)); }
