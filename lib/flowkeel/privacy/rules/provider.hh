// The files that a provider loads.
#pragma once

#include <flowkeel/privacy/rules/book.hh>
#include <flowkeel/privacy/rules/rewrites.hh>

namespace flowkeel::privacy {

// {"version", "staged", "pool": [NAME...], "services": [{"index", "protocol", "front", "backends"}...]}
std::string to_json(const NamedRewrites& rewrites, const LabelBook& book);

// The others take an encrypted policy.

// For Firewall. The names that a NAT and a load balancer need are in comments.
std::string to_rule_file(const policy::Policy& policy, const NamedRewrites& rewrites);

// For `nft -f`, which replaces the table `ip6 flowkeel` in one step. Outbound packets are those that arrive on the
// interface `inside`. Throws Error, as "SOURCE:LINE: cause", for what nftables cannot do.
std::string to_nftables(const policy::Policy& policy, const NamedRewrites& rewrites,
                        const std::string& inside, const std::string& source);

}  // namespace flowkeel::privacy
