// The JSON that a node and its agent exchange. docs/chain-node.md describes it.
#pragma once

#include <flowkeel/chain/node.hh>

namespace flowkeel::chain {

// Returns what is wrong with `text`; empty if `layout` now holds it.
std::string parse_layout(std::string_view text, Layout& layout);
std::string status_json(const Node& node, Micros now, std::span<const Undeclared> undeclared = {});
std::string event_json(const Settings& settings, const Event& event);

}  // namespace flowkeel::chain
