#include "elements/traffic/ratelimiter.hh"

#include <click/confparse.hh>

namespace flowkeel {

int RateLimiter::read_settings(Vector<String>& conf, Settings& settings, ErrorHandler* errh) {
  String rate;
  String burst;
  String per = "total";
  String direction = "each";
  limiter::Limit& limit = settings.limit;
  unsigned prefix = limit.prefix;
  unsigned prefix6 = limit.prefix6;
  if (Args(conf, this, errh)
          .read_mp("RATE", AnyArg(), rate)
          .read("BURST", AnyArg(), burst)
          .read("PER", WordArg(), per)
          .read("PREFIX", BoundedIntArg(0U, 32U), prefix)
          .read("PREFIX6", BoundedIntArg(0U, 128U), prefix6)
          .read("DIRECTION", WordArg(), direction)
          .read("CAPACITY", BoundedIntArg(1U, kLargestTable), settings.capacity)
          .read("SHARED", settings.shared)
          .complete() < 0) {
    return -1;
  }
  if (std::string fault = limit.read_rate(view(rate)); !fault.empty())
    return errh->error("RATE: %s", fault.c_str());
  if (std::string fault = burst.empty() ? "" : limit.read_burst(view(burst)); !fault.empty())
    return errh->error("BURST: %s", fault.c_str());
  if (!choose_word(per, {"total", "inside", "outside", "flow"}, settings.per))
    return errh->error("PER: expected 'total', 'inside', 'outside' or 'flow', not '%s'", per.c_str());
  if (!choose_word(direction, {"outbound", "inbound", "both", "each"}, limit.ways)) {
    return errh->error("DIRECTION: expected 'outbound', 'inbound', 'each' or 'both', not '%s'",
                       direction.c_str());
  }
  if ((prefix != limit.prefix || prefix6 != limit.prefix6) && per != "inside" && per != "outside")
    return errh->error("PREFIX and PREFIX6 need 'PER inside' or 'PER outside'");
  limit.prefix = prefix;
  limit.prefix6 = prefix6;
  return 0;
}

int RateLimiter::configure(Vector<String>& conf, ErrorHandler* errh) {
  Settings settings;
  if (read_settings(conf, settings, errh) < 0) return -1;
  _capacity = settings.capacity;
  // Only a flow keeps to one shard, and only a whole datagram shows its flow.
  bool per_flow = settings.per == Per::kFlow;
  _reassembles = per_flow;
  make_cores(per_flow, [&](limiter::Limiter& core, unsigned shard) {
    core.per = settings.per;
    core.shared = !per_flow && _state.shards() > 1;
    core.set_limit(settings.limit);
    auto declare = [&](const char* field, Object& table) {
      core.shared ? _state.declare(field, table) : _state.declare(field, table, shard);
    };
    declare("common", core.common);
    if (core.per != Per::kTotal) declare("buckets", core.buckets);
    if (settings.shared) _state.declare("ledger", core.share());
  });
  return 0;
}

int RateLimiter::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto& self = *static_cast<RateLimiter*>(element);
  Vector<String> conf;
  cp_argvec(text, conf);
  Settings settings;
  if (self.read_settings(conf, settings, errh) < 0) return -1;
  if (settings.per != self._cores[0]->per) return errh->error("PER cannot change live");
  if (settings.capacity != self._capacity) return errh->error("CAPACITY cannot change live");
  if (settings.shared != self._cores[0]->ledger.has_value()) return errh->error("SHARED cannot change live");
  for (const auto& core : self._cores) core->set_limit(settings.limit);
  return 0;
}

bool RateLimiter::allocate(size_t part, uint32_t capacity) {
  limiter::Limiter& core = *_cores[part];
  const uint32_t accounts =
      core.per == Per::kTotal ? limiter::Limiter::kCommonBuckets * Seat::kMost : 2 * capacity + 256;
  if (core.ledger && !core.ledger->allocate(std::min(accounts, kLargestTable))) return false;
  return core.common.allocate(limiter::Limiter::kCommonBuckets) &&
         (core.per == Per::kTotal || core.buckets.allocate(capacity));
}

void RateLimiter::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<RateLimiter, &RateLimiter::passed>("passed");
  add_reader<RateLimiter, &RateLimiter::overflowed>("overflowed");
  add_reader<RateLimiter, &RateLimiter::count>("count");
  add_reader<RateLimiter, &RateLimiter::memory>("memory");
  add_write_handler("reload", reload, 0, Handler::f_raw);
}

EXPORT_ELEMENT(RateLimiter)

}  // namespace flowkeel
