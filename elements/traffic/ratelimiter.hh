#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/limiter/limiter.hh>

namespace flowkeel {

/*
=c
RateLimiter(RATE [, keywords])

=s flowkeel
drops what exceeds a rate, in total or for each host or flow

=d
Polices IPv4 and IPv6 packets with token buckets, and drops the excess as 'rate_limit'. Input and output 0 carry
traffic from the inside to the outside, and 1 the reverse. Nothing is queued or changed.

A limit is the same with any number of shards, and a failover adds at most a quarter of the burst to it. When the
table is full, the keys that have no bucket share one.

Keywords:

  RATE       An amount for each 's', 'min' or 'h', such as '1000 packets/s', '2.5 Mbit/s' or
             '10 connections/min'. Sizes are IP lengths, in bit, kbit, Mbit, Gbit, bytes, kB, MB or GB.
             'connections' counts TCP SYNs, and lets all else pass.
  BURST      What a full bucket holds, such as '20 packets' or '64 kB'. By default 100 ms of the rate, and at least
             5 packets or connections, or 15 kB.
  PER        What has a bucket of its own: 'total', 'inside' or 'outside' for each host on that side, or 'flow'.
             Default 'total'.
  PREFIX     IPv4 hosts share a bucket if so many of their first bits agree. Default 32.
  PREFIX6    The same for IPv6. Default 128.
  DIRECTION  'outbound' or 'inbound' limits only that. 'each' limits the two separately, and 'both' their sum.
             Default 'each'.
  CAPACITY   Buckets. Default 65536.
  SHARED     Lets a Sharing element make the limit one for all instances. Default false.

=h reload w
Takes a whole new configuration, and either switches to it or changes nothing. PER and CAPACITY must stay.

=h passed r
Packets that this node has charged to a bucket and let through.

=h overflowed r
Packets whose key found the table full.

=h count r
Buckets in the table.

=h memory r
Bytes that the tables take.

=h drops r
A line for each reason, with its count.

=e
  fair :: RateLimiter(RATE 50 Mbit/s, BURST 1 MB, PER inside);
  syns :: RateLimiter(RATE 100 connections/s, PER outside, PREFIX 24, PREFIX6 56, DIRECTION inbound);
*/
class RateLimiter : public FunctionOf<limiter::Limiter> {
 public:
  const char* class_name() const override { return "RateLimiter"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  using Per = limiter::Limiter::Per;

  struct Settings {
    limiter::Limit limit;
    Per per = Per::kTotal;
    uint32_t capacity = 1 << 16;
    bool shared = false;
  };

  int read_settings(Vector<String>& conf, Settings& settings, ErrorHandler* errh);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);

  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t part, int port, std::span<Work> batch) override {
    _cores[part]->process(Direction(port), batch);
  }

  std::string passed() const {
    return total([](const auto& core) { return core.passed; });
  }
  std::string overflowed() const {
    return total([](const auto& core) { return core.overflowed; });
  }
  std::string count() const {
    return total([](const auto& core) { return core.buckets.size(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.buckets.memory() + core.common.memory(); });
  }
};

}  // namespace flowkeel
