/*
=c
DPDKInfo([NB_MBUF, I<keywords> MBUF_SIZE, MBUF_CACHE_SIZE])

=s devices
sizes DPDK's buffer pool

=d
Sizes the pool of mbufs that all DPDK ports share. With --no-huge and only software ports, the pool lies in
transparent huge pages and does not count against -m.

=item NB_MBUF
How many. One less than a power of two wastes least. By default 65535, or fewer if memory is short.

=item MBUF_SIZE
Bytes in each, with DPDK's headroom. Default 2176.

=item MBUF_CACHE_SIZE
How many each core keeps to itself. Default 256.
*/
#include <click/args.hh>

#include "driver/dpdk/pool.hh"

namespace flowkeel::driver {
namespace {

class DPDKInfo final : public Element {
 public:
  const char* class_name() const override { return "DPDKInfo"; }
  int configure_phase() const override { return CONFIGURE_PHASE_FIRST; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (router()->set_attachment(pool_settings_attachment, &_settings))
      return errh->error("a graph can have only one DPDKInfo");
    return Args(conf, this, errh)
        .read_p("NB_MBUF", BoundedIntArg(63, 1 << 30), _settings.mbufs)
        .read("MBUF_SIZE", BoundedIntArg(RTE_PKTMBUF_HEADROOM + 128, UINT16_MAX), _settings.buffer_size)
        .read("MBUF_CACHE_SIZE", BoundedIntArg(0, RTE_MEMPOOL_CACHE_MAX_SIZE), _settings.cache_size)
        .complete();
  }

 private:
  PoolSettings _settings;
};

EXPORT_ELEMENT(DPDKInfo)

}  // namespace
}  // namespace flowkeel::driver
