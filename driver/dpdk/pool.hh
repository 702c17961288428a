// The process's one pool of mbufs. Sharing it lets an mbuf leave by any port.
#pragma once
#include <rte_mbuf.h>

#include <click/router.hh>

namespace flowkeel::driver {

struct PoolSettings {
  unsigned mbufs = 0;  // 0: as many as fit, up to a default
  unsigned buffer_size = RTE_MBUF_DEFAULT_BUF_SIZE;
  unsigned cache_size = 256;

  bool operator==(const PoolSettings&) const = default;
};
/// The router attachment by which DPDKInfo offers its PoolSettings.
constexpr char pool_settings_attachment[] = "flowkeel.dpdk.pool";

/// Makes the pool on the first call. Null after an error.
rte_mempool* open_pool(const Router& router, ErrorHandler* errh);
/// Once every port is closed.
void close_pool();

}  // namespace flowkeel::driver
