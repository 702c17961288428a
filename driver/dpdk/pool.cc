#include "driver/dpdk/pool.hh"

#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf_pool_ops.h>
#include <sys/mman.h>

#include <algorithm>
#include <click/error.hh>

namespace flowkeel::driver {
namespace {

constexpr char pool_name[] = "flowkeel";

/// True if no device or other process will reach into an mbuf, so that mbufs may lie outside DPDK's memory.
bool every_port_copies() {
  constexpr std::string_view copying[] = {"net_af_packet", "net_memif", "net_null", "net_pcap", "net_tap"};
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(id, &info) < 0) return false;
    if (std::find(std::begin(copying), std::end(copying), info.driver_name) == std::end(copying))
      return false;
    const rte_devargs* arguments = rte_dev_devargs(info.device);
    if (arguments && arguments->args && strstr(arguments->args, "zero-copy=yes")) return false;
  }
  return true;
}

/// A stack hands out the mbufs that were freed last, which are still in the cache. DPDK's usual ring goes round the
/// whole pool once packets are held for a while. The stack is a plugin, which may not be installed.
bool choose_store(rte_mempool* pool) {
  return rte_mempool_set_ops_byname(pool, "stack", nullptr) == 0 ||
         rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), nullptr) == 0;
}

// With --no-huge, DPDK gives each mbuf a 4 KiB page of its own. Every packet then costs a TLB miss, and all
// headers compete for a few cache sets. This pool lies in transparent huge pages instead: first the mbufs, side
// by side so that the processor can prefetch a run of them, then their buffers.
rte_mempool* make_packed_pool(unsigned mbufs, unsigned cache_size, unsigned buffer_size) {
  constexpr size_t page = 4 << 10, huge_page = 2 << 20;
  rte_mempool* pool =
      rte_mempool_create_empty(pool_name, mbufs, sizeof(rte_mbuf), cache_size,
                               sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
  if (!pool) return nullptr;
  const size_t mbuf_bytes = (size_t{pool->header_size} + pool->elt_size + pool->trailer_size) * (mbufs + 1);
  // An odd number of cache lines spreads the buffers over all cache sets.
  const size_t stride = (RTE_CACHE_LINE_ROUNDUP(buffer_size) / RTE_CACHE_LINE_SIZE | 1) * RTE_CACHE_LINE_SIZE;
  const size_t length = RTE_ALIGN_CEIL(mbuf_bytes + stride * mbufs, huge_page);
  auto* memory = static_cast<char*>(aligned_alloc(huge_page, length));
  if (memory) {
    madvise(memory, length, MADV_HUGEPAGE);
    // Otherwise the first packet in each page would wait while the kernel clears it.
    for (size_t at = 0; at < length; at += page) static_cast<volatile char*>(memory)[at] = 0;
  }

  const auto release = [](rte_mempool_memhdr*, void* block) { free(block); };
  if (!memory || !choose_store(pool) ||
      rte_mempool_populate_iova(pool, memory, RTE_BAD_IOVA, mbuf_bytes, release, memory) < 0) {
    free(memory);
    rte_mempool_free(pool);
    rte_errno = ENOMEM;
    return nullptr;
  }

  // DPDK's own constructors expect each buffer to follow its mbuf.
  *static_cast<rte_pktmbuf_pool_private*>(rte_mempool_get_priv(pool)) = {static_cast<uint16_t>(buffer_size),
                                                                         0, 0};
  struct Buffers {
    char* first;
    size_t stride;
  } buffers{memory + mbuf_bytes, stride};
  const auto construct = [](rte_mempool* owner, void* shared, void* object, unsigned index) {
    const auto* area = static_cast<Buffers*>(shared);
    auto* mbuf = static_cast<rte_mbuf*>(memset(object, 0, sizeof(rte_mbuf)));
    mbuf->pool = owner;
    mbuf->buf_addr = area->first + index * area->stride;
    mbuf->buf_len = rte_pktmbuf_data_room_size(owner);
    rte_mbuf_refcnt_set(mbuf, 1);
    rte_pktmbuf_reset(mbuf);
  };
  rte_mempool_obj_iter(pool, construct, &buffers);
  return pool;
}

}  // namespace

rte_mempool* open_pool(const Router& router, ErrorHandler* errh) {
  const auto* given = static_cast<const PoolSettings*>(router.attachment(pool_settings_attachment));
  const PoolSettings settings = given ? *given : PoolSettings();
  static PoolSettings in_use;
  if (rte_mempool* pool = rte_mempool_lookup(pool_name)) {
    if (settings == in_use) return pool;
    errh->error("a hot-swap cannot change DPDKInfo. Restart the router, as `click-install -u` does");
    return nullptr;
  }
  in_use = settings;
  const bool packed = !rte_eal_has_hugepages() && every_port_copies();

  for (unsigned mbufs = settings.mbufs ? settings.mbufs : 65535;; mbufs /= 2) {
    const unsigned cache_size = std::min(settings.cache_size, mbufs / 2);
    rte_mempool* pool = packed
                            ? make_packed_pool(mbufs, cache_size, settings.buffer_size)
                            : rte_pktmbuf_pool_create(pool_name, mbufs, cache_size, 0, settings.buffer_size,
                                                      static_cast<int>(rte_socket_id()));
    if (pool) return pool;
    if (!settings.mbufs && mbufs > 8191) continue;
    errh->error("cannot allocate %u mbufs: %s. Give DPDK more memory with -m, or DPDKInfo fewer mbufs", mbufs,
                rte_strerror(rte_errno));
    return nullptr;
  }
}

void close_pool() { rte_mempool_free(rte_mempool_lookup(pool_name)); }

}  // namespace flowkeel::driver
