// What the JSON of a chain node and of a rollback node have in common. Private to this folder.
#pragma once

#include <flowkeel/chain/station.hh>

#include <nlohmann/json.hpp>

namespace flowkeel::control {

using Json = nlohmann::json;

// These throw if the value is missing or of the wrong kind.
uint32_t read_count(const Json& parent, const char* key);
std::string read_text(const Json& parent, const char* key);
const Json& read_list(const Json& parent, const char* key);

// Reads the membership, and has `read_roles` read the rest. Returns what is wrong; empty if nothing is.
std::string read_layout(std::string_view text, chain::Membership& membership,
                        const std::function<void(const Json&)>& read_roles);

const char* side_name(chain::Side side);
std::string hexadecimal(uint64_t value);
Json identity(const chain::Settings& settings, chain::Epoch epoch);
Json common_status(const chain::Settings& settings, const std::vector<const chain::Station*>& shards,
                   std::span<const chain::Undeclared> undeclared);
std::string dump(const Json& json);

template <class Node>
std::vector<const chain::Station*> stations(const Node& node) {
  std::vector<const chain::Station*> all(node.settings().shards);
  for (size_t i = 0; i < all.size(); i++) all[i] = &node.shard(i);
  return all;
}

// The sum, or the greatest, of something over the shards.
template <class Node, class Get>
uint64_t sum(const Node& node, Get get) {
  uint64_t total = 0;
  for (size_t i = 0; i < node.settings().shards; i++) total += get(node.shard(i));
  return total;
}

template <class Node, class Get>
uint64_t most(const Node& node, Get get) {
  uint64_t greatest = 0;
  for (size_t i = 0; i < node.settings().shards; i++)
    greatest = std::max<uint64_t>(greatest, get(node.shard(i)));
  return greatest;
}

}  // namespace flowkeel::control
