// What packets need from DPDK. These are defined in driver/dpdk, the only folder that sees its headers.
#pragma once

struct rte_mbuf;

namespace flowkeel::driver {

void free_mbufs(rte_mbuf** mbufs, unsigned count);
/// Adds a reference. False if the count is at its limit.
bool hold_mbuf(rte_mbuf* mbuf);
bool mbuf_is_shared(const rte_mbuf* mbuf);

}  // namespace flowkeel::driver
