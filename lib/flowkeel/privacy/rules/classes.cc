#include <flowkeel/privacy/rules/classes.hh>

#include <set>
#include <unordered_map>

namespace flowkeel::privacy {
namespace {

// Sums of these stand for sets, of lists or of intervals. Two sums are alike by chance once in 2^128.
class Hasher {
 public:
  explicit Hasher(const Keys& keys) : aes_(keys.naming_key("classes")) {}

  Block operator()(Block first, Block second) const { return aes_(aes_(first) ^ second); }

 private:
  Aes aes_;
};

template <class Number>
class Sweep {
 public:
  Sweep(const Hasher& hash, Number most) : hash_(hash), most_(most) {}

  void add(const policy::Ranges<Number>& list) {
    Block token = hash_(++lists_, 0);
    for (auto [first, last] : list) {
      edges_.push_back({first, token});
      if (last < most_) edges_.push_back({last + 1, -token});
    }
  }

  void finish(IntervalMap<Number>& map, std::vector<Fingerprint>& prints) {
    edges_.push_back({0, 0});
    std::ranges::sort(edges_, {}, &Edge::at);
    auto low_word = [](Block block) { return static_cast<size_t>(block); };
    std::unordered_map<Block, uint32_t, decltype(low_word)> classes(edges_.size());
    Block inside = 0;
    for (size_t i = 0; i < edges_.size(); i++) {
      inside += edges_[i].token;
      if (i + 1 < edges_.size() && edges_[i + 1].at == edges_[i].at) continue;
      uint32_t place = classes.emplace(inside, classes.size()).first->second;
      if (!map.values.empty() && map.values.back() == place) continue;
      map.starts.push_back(edges_[i].at);
      map.values.push_back(place);
    }
    map.starts.shrink_to_fit();
    map.values.shrink_to_fit();
    prints.resize(classes.size());
    for (size_t i = 0; i < map.starts.size(); i++) {
      prints[map.values[i]] +=
          hash_(map.starts[i], i + 1 < map.starts.size() ? map.starts[i + 1] - 1 : most_);
    }
  }

 private:
  struct Edge {
    Number at;
    Block token;
  };

  const Hasher& hash_;
  Number most_;
  uint64_t lists_ = 0;
  std::vector<Edge> edges_;
};

}  // namespace

Classes classes_of(const policy::Policy& policy, const Keys& keys) {
  Hasher hash(keys);
  Sweep<uint32_t> ipv4(hash, ~0U);
  Sweep<Ipv6::Number> ipv6(hash, ~Ipv6::Number{0});
  Sweep<uint32_t> ports(hash, UINT16_MAX);
  std::set<uint32_t> seen_sets;
  for (const policy::Chain& chain : policy.chains) {
    for (const policy::Rule& rule : chain.rules) {
      for (const policy::Match& match : rule.matches) {
        if (!is_port(match.field) && !is_address(match.field)) continue;
        auto add = [&](const policy::Values& values) {
          (is_port(match.field) ? ports : ipv4).add(values.numbers);
          if (!values.ipv6.empty()) ipv6.add(values.ipv6);
        };
        add(match.values);
        for (uint32_t set : match.sets) {
          if (seen_sets.insert(set).second) add(policy.sets[set].values);
        }
      }
    }
  }
  Classes classes;
  ipv4.finish(classes.map.ipv4, classes.prints[kIpv4Space]);
  ipv6.finish(classes.map.ipv6, classes.prints[kIpv6Space]);
  ports.finish(classes.map.ports, classes.prints[kPortSpace]);
  return classes;
}

}  // namespace flowkeel::privacy
