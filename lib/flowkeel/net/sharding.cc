#include <flowkeel/net/sharding.hh>

#include <sstream>

namespace flowkeel {

void Sharding::add_services(PortRange ports) {
  services_.resize(PortRange{}.size());
  std::fill_n(services_.begin() + ports.low, ports.size(), true);
}

std::string Sharding::add_services(std::string_view text) {
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    std::optional<PortRange> ports = parse_ports(word);
    if (!ports || ports->low == 0) return word;
    add_services(*ports);
  }
  return {};
}

}  // namespace flowkeel
