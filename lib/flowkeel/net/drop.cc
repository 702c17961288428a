#include <flowkeel/net/drop.hh>

namespace flowkeel {

const char* name(Drop reason) {
  static constexpr std::array kNames = {
      "none",         "truncated",       "malformed",        "bad_checksum",     "fragment",
      "unsupported",  "policy",          "no_flow",          "table_full",       "no_port",
      "no_memory",    "martian",         "ttl_expired",      "too_big",          "no_route",
      "no_neighbour", "not_active",      "log_full",         "hold_full",        "stale_term",
      "loop",         "queue_full",      "quarantined",      "unlogged",         "out_of_order",
      "rejected",     "bad_state",       "out_of_window",    "filtered",         "host_limit",
      "no_backend",   "rate_limit",      "fragment_timeout", "fragment_overlap", "fragments_full",
      "not_sealed",   "unknown_key",     "bad_tag",          "replayed",         "stale",
      "reflected",    "altered",         "provider_error",   "conflict",         "scan",
      "flood",        "not_in_manifest", "no_tunnel",        "not_cached"};
  static_assert(kNames.size() == static_cast<size_t>(Drop::kCount));
  return kNames[static_cast<size_t>(reason)];
}

std::string DropCounters::report() const {
  std::string text;
  for (size_t i = 0; i < counts_.size(); i++) {
    if (counts_[i] == 0) continue;
    text.append(name(static_cast<Drop>(i))).append(" ").append(std::to_string(counts_[i])).append("\n");
  }
  return text;
}

}  // namespace flowkeel
