#include <flowkeel/chain/layout.hh>

namespace flowkeel::chain {
namespace {

std::string check_path(const Layout& layout, const std::vector<std::string>& functions) {
  const char* misfit = "the layout's functions are not those of this graph, in order";
  if (layout.groups.empty()) return misfit;
  auto next = functions.begin();
  std::array<bool, kMostStreams> taken{};
  for (size_t i = 0; i < layout.groups.size(); i++) {
    const Layout::Group& group = layout.groups[i];
    next = std::find(next, functions.end(), group.function);
    // Only a layout that numbers its streams can mean to leave a function, such as a firewall, out.
    if (next == functions.end() || (!group.stream && layout.groups.size() != functions.size())) return misfit;
    ++next;
    if (layout.stream(i) >= kMostStreams || std::exchange(taken[layout.stream(i)], true))
      return "function '" + group.function + "': its stream must be below 32, and its own";
  }
  return {};
}

}  // namespace

const Layout::Member* Layout::Group::member(std::string_view node) const {
  auto found = std::ranges::find(members, node, &Member::node);
  return found == members.end() ? nullptr : &*found;
}

std::pair<size_t, std::span<const Layout::Group>> Layout::instances_around(size_t group) const {
  auto is_sibling = [&](size_t other) {
    return other < groups.size() && !groups[group].instance_of.empty() &&
           groups[other].instance_of == groups[group].instance_of;
  };
  size_t first = group;
  size_t end = group + 1;
  while (is_sibling(first - 1)) first--;
  while (is_sibling(end)) end++;
  return {first, std::span(groups).subspan(first, end - first)};
}

const Membership::Node* Membership::node(std::string_view name) const {
  auto found = std::ranges::find(nodes, name, &Node::name);
  return found == nodes.end() ? nullptr : &*found;
}

bool Membership::admits(std::string_view name, Incarnation incarnation) const {
  const Node* found = node(name);
  return found != nullptr && found->incarnation == incarnation;
}

std::string Membership::check_age(Epoch current) const {
  if (epoch >= current) return {};
  return "epoch " + std::to_string(epoch) + " is older than this node's, " + std::to_string(current);
}

std::string Membership::check_nodes() const {
  if (epoch == 0) return "epochs start at 1";
  if (nodes.size() > kMostNodes) return "a chain may have at most 64 nodes";
  for (const Node& one : nodes) {
    if (node(one.name) != &one) return "node '" + one.name + "' is listed twice";
    if (std::ranges::count(nodes, one.incarnation, &Node::incarnation) > 1) {
      return "node '" + one.name + "' shares its incarnation with another";
    }
  }
  return {};
}

std::string Layout::check(const std::vector<std::string>& functions) const {
  if (std::string fault = check_nodes(); !fault.empty()) return fault;
  if (std::string fault = check_path(*this, functions); !fault.empty()) return fault;
  for (const Group& group : groups) {
    std::string where = "function '" + group.function + "': ";
    if (node(group.head) == nullptr) return where + "its head '" + group.head + "' is not among the nodes";
    if (group.term == 0 || group.term > epoch) return where + "its term must be from 1 to the epoch";
    const std::span<const Group> instances = instances_around(&group - groups.data()).second;
    if (std::ranges::count(instances, 0U, &Group::weight) == std::ssize(instances))
      return where + "no instance has any weight";
    if (instances.size() > 1 && (&group == &groups.front() || &group == &groups.back()))
      return where + "the first and the last function answer for a side, so they can have only one instance";
    const Member* leaving = group.member(group.from);
    if (!group.from.empty() && (group.fresh || leaving == nullptr || leaving->learner)) {
      return where + "the head that hands over must be listed as a replica, and the term cannot be fresh";
    }
    for (const Member& member : group.members) {
      if (node(member.node) == nullptr) return where + "member '" + member.node + "' is not among the nodes";
      if (member.node == group.head || group.member(member.node) != &member) {
        return where + "node '" + member.node + "' is in the group twice";
      }
    }
  }
  return {};
}

}  // namespace flowkeel::chain
