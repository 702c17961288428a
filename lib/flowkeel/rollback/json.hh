// The JSON that a rollback node and its agent exchange. docs/rollback-node.md describes it.
#pragma once

#include <flowkeel/rollback/node.hh>

namespace flowkeel::rollback {

// Returns what is wrong with `text`; empty if `layout` now holds it.
std::string parse_layout(std::string_view text, Layout& layout);
std::string status_json(const Node& node, Micros now, std::span<const chain::Undeclared> undeclared = {});

}  // namespace flowkeel::rollback
