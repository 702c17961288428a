#include <flowkeel/balancer/service.hh>

#include <flowkeel/balancer/maglev.hh>

#include <set>

namespace flowkeel::balancer {
namespace {

constexpr uint64_t kHeaviest = 1000;
constexpr uint64_t kShortestTime = 20, kLongestTime = 3600'000;
constexpr uint64_t kLongestRun = 100;
constexpr size_t kLongestRequest = 512;

struct Refusal {
  std::string cause;
};

// The words of one keyword. What cannot be taken throws a Refusal.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  bool empty() const { return rest_.find_first_not_of(kSpace) == rest_.npos; }

  std::string_view word() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpace), rest_.size()));
    last_ = rest_.substr(0, rest_.find_first_of(kSpace));
    rest_.remove_prefix(last_.size());
    return last_;
  }

  std::string_view option() {
    if (!options_.insert(word()).second) throw Refusal{"'" + std::string(last_) + "' is given twice"};
    return last_;
  }

  [[noreturn]] void expected(const std::string& what) const {
    throw Refusal{"expected " + what + (last_.empty() ? "" : ", not '" + std::string(last_) + "'")};
  }

  uint64_t number(const std::string& what, uint64_t least, uint64_t most) {
    auto value = parse_number(word(), most);
    if (!value || *value < least)
      expected(what + " from " + std::to_string(least) + " to " + std::to_string(most));
    return *value;
  }

  Millis time() {
    std::string_view text = word();
    size_t unit = text.ends_with("ms") ? 2 : text.ends_with('s') ? 1 : 0;
    uint64_t value = parse_number(text.substr(0, text.size() - unit), kLongestTime).value_or(0);
    if (unit != 2) value *= 1000;
    if (value < kShortestTime || value > kLongestTime) expected("a time from 20ms to 3600s");
    return value;
  }

  Ipv6 address() {
    std::string_view text = word();
    return unicast(text, text.find(':') != text.npos, "an address");
  }

  // With a `usual` port, the text may leave it out.
  Endpoint endpoint(Be16 usual = {}) {
    const char* form = "ADDRESS:PORT, with an IPv6 address in brackets";
    std::string_view text = word();
    bool six = text.starts_with('[');
    size_t end = std::min(text.find(six ? ']' : ':'), text.size());
    if (six && end == text.size()) expected(form);
    Endpoint found{unicast(six ? text.substr(1, end - 1) : text.substr(0, end), six, form), usual};
    if (std::string_view port = text.substr(six ? end + 1 : end); !port.empty())
      found.port = Be16::of(port[0] == ':' ? parse_number(port.substr(1), 65535).value_or(0) : 0);
    if (found.port == Be16{}) expected("a port from 1 to 65535 after the address");
    return found;
  }

  std::vector<uint8_t> hexadecimal() {
    const char* form = "1 to 512 bytes in hexadecimal";
    std::string_view text = word();
    if (text.empty() || text.size() % 2 != 0 || text.size() > 2 * kLongestRequest) expected(form);
    std::vector<uint8_t> bytes;
    for (; !text.empty(); text.remove_prefix(2)) {
      auto byte = parse_number(text.substr(0, 2), 255, 16);
      if (!byte) expected(form);
      bytes.push_back(*byte);
    }
    return bytes;
  }

  Service& service(std::vector<Service>& services) {
    auto found = std::ranges::find(services, word(), &Service::name);
    if (found == services.end()) expected("the name of a SERVICE");
    return *found;
  }

 private:
  static constexpr std::string_view kSpace = " \t\r\n";

  Ipv6 unicast(std::string_view text, bool six, const char* form) const {
    std::optional<Ipv4> four = six ? std::nullopt : parse_ipv4(text);
    std::optional<Ipv6> address = four ? mapped(*four) : six ? parse_ipv6(text) : std::nullopt;
    if (!address) expected(form);
    if (!(four ? four->routable() : address->routable()))
      throw Refusal{std::string(text) + " is not a routable address"};
    return *address;
  }

  std::string_view rest_;
  std::string_view last_;
  std::set<std::string_view> options_;
};

template <class Read>
std::string fault_of(std::string_view text, Read read) {
  try {
    Words words(text);
    read(words);
    return "";
  } catch (const Refusal& refusal) {
    return refusal.cause;
  }
}

void require_version_of(const Service& service, const Ipv6& address) {
  if (is_mapped(address) != is_mapped(service.endpoint.address))
    throw Refusal{"the address is not of the service's IP version"};
}

void read_check_options(Words& words, Check& check) {
  std::optional<Millis> timeout;
  while (!words.empty()) {
    std::string_view option = words.option();
    if (option == "port" && check.kind != Check::Kind::kIcmp) {
      check.port = Be16::of(words.number("a port", 1, 65535));
    } else if (option == "send" && check.kind == Check::Kind::kUdp) {
      check.request = words.hexadecimal();
    } else if (option == "source") {
      check.source = words.address();
    } else if (option == "interval") {
      check.interval = words.time();
    } else if (option == "timeout") {
      timeout = words.time();
    } else if (option == "rise" || option == "fall") {
      (option == "rise" ? check.rise : check.fall) = words.number("a count", 1, kLongestRun);
    } else {
      words.expected("source, interval, timeout, rise, fall, port (TCP and UDP) or send (UDP)");
    }
  }
  check.timeout = timeout.value_or(std::min(check.timeout, check.interval));
  if (check.timeout > check.interval) throw Refusal{"the timeout is longer than the interval"};
  if (check.kind == Check::Kind::kUdp && check.request.empty())
    throw Refusal{"a UDP check needs 'send' and a request that the backends answer"};
}

}  // namespace

std::string to_string(const Endpoint& endpoint) {
  return is_mapped(endpoint.address) ? flowkeel::to_string(unmapped<Ipv4>(endpoint.address), endpoint.port)
                                     : flowkeel::to_string(endpoint.address, endpoint.port);
}

std::string Services::add_service(std::string_view text) {
  return fault_of(text, [&](Words& words) {
    if (list.size() == kMostServices) throw Refusal{"a balancer has at most 64 services"};
    Service service;
    service.name = words.word();
    auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    if (service.name.empty() || service.name.size() > 32 || !std::ranges::all_of(service.name, fits))
      words.expected("a name of up to 32 letters, digits, '_' and '-'");
    std::string_view protocol = words.word();
    if (protocol != "tcp" && protocol != "udp") words.expected("'tcp' or 'udp'");
    service.protocol = protocol == "tcp" ? ip::kTcp : ip::kUdp;
    service.endpoint = words.endpoint();
    while (!words.empty()) {
      if (words.option() != "affinity") words.expected("'affinity' or nothing more");
      service.affinity = true;
    }
    for (const Service& other : list) {
      if (other.name == service.name) throw Refusal{"another service has that name"};
      if (other.endpoint == service.endpoint && other.protocol == service.protocol)
        throw Refusal{"the service '" + other.name + "' has the same address, protocol and port"};
    }
    list.push_back(std::move(service));
  });
}

std::string Services::add_backend(std::string_view text) {
  return fault_of(text, [&](Words& words) {
    Service& service = words.service(list);
    size_t total = 0;
    for (const Service& each : list) total += each.backends.size();
    if (service.backends.size() == Maglev::kMostMembers || total == kMostBackends)
      throw Refusal{"a service has at most 256 backends, and a balancer 1024"};
    Backend backend{words.endpoint(service.endpoint.port)};
    require_version_of(service, backend.endpoint.address);
    while (!words.empty()) {
      if (words.option() != "weight") words.expected("'weight' or nothing more");
      backend.weight = words.number("a weight", 0, kHeaviest);
    }
    if (std::ranges::count(service.backends, backend.endpoint, &Backend::endpoint) != 0)
      throw Refusal{"the service already has that backend"};
    service.backends.push_back(backend);
  });
}

std::string Services::add_check(std::string_view text) {
  return fault_of(text, [&](Words& words) {
    using Kind = Check::Kind;
    Service& service = words.service(list);
    if (service.check.kind != Kind::kNone) throw Refusal{"the service already has a check"};
    std::string_view kind = words.word();
    if (kind != "tcp" && kind != "icmp" && kind != "udp") words.expected("'tcp', 'icmp' or 'udp'");
    Check check;
    check.kind = kind == "tcp" ? Kind::kTcp : kind == "icmp" ? Kind::kIcmp : Kind::kUdp;
    check.source = service.endpoint.address;
    read_check_options(words, check);
    require_version_of(service, check.source);
    service.check = check;
  });
}

bool Services::has_ipv6() const {
  return std::ranges::any_of(list,
                             [](const Service& service) { return !is_mapped(service.endpoint.address); });
}

}  // namespace flowkeel::balancer
