#include "elements/firewall/recipe.hh"

#include "elements/common/listelement.hh"

#include <click/confparse.hh>
#include <click/error.hh>

#include <flowkeel/functions/function.hh>
#include <flowkeel/policy/reader.hh>

#include <sys/stat.h>
#include <chrono>

namespace flowkeel {
namespace {

std::string rule_file(const std::string& path) {
  std::string text;
  std::string fault = read_file(String(path.data(), path.size()), policy::kLargestFile, text);
  if (!fault.empty()) throw policy::Error("cannot read the rule file " + path + ": " + fault);
  return text;
}

}  // namespace

int FirewallRecipe::read(const Vector<String>& conf, const Element* element, ErrorHandler* errh) {
  constexpr uint32_t kUnset = ~0U, kDefaultCapacity6 = 65536;
  String file;
  bool strict_said = false;
  Vector<String> lines, set_files;
  Millis udp = kUnset, unanswered = kUnset;
  std::array<uint32_t, 2> vlans{};
  Timeouts& timeouts = settings.timeouts;
  capacity = kDefaultCapacity;
  capacity6 = kUnset;
  if (Args(conf, element, errh)
          .read_p("RULES", FilenameArg(), file)
          .read_all("RULE", AnyArg(), lines)
          .read_all("SET", AnyArg(), set_files)
          .read("CAPACITY", BoundedIntArg(1U, kLargestTable), capacity)
          .read("CAPACITY6", BoundedIntArg(0U, kLargestTable), capacity6)
          .read("STRICT", settings.strict)
          .read_status(strict_said)
          .read("SHARED", shared)
          .read("ETHERNET", ethernet)
          .read("INSIDE_VLAN", BoundedIntArg(0U, 4094U), vlans[0])
          .read("OUTSIDE_VLAN", BoundedIntArg(0U, 4094U), vlans[1])
          .read("REJECT_RATE", BoundedIntArg(0U, 10'000'000U), settings.reject_rate)
          .read("TCP_TIMEOUT", TimeoutArg(), timeouts.tcp)
          .read("TCP_TRANSITORY_TIMEOUT", TimeoutArg(), timeouts.tcp_opening)
          .read("UDP_TIMEOUT", TimeoutArg(), udp)
          .read("UNANSWERED_TIMEOUT", TimeoutArg(), unanswered)
          .read("ICMP_TIMEOUT", TimeoutArg(), timeouts.icmp)
          .complete() < 0) {
    return -1;
  }
  if (file.empty() && lines.empty())
    return errh->error("give RULES or RULE: with no rules, nothing would pass");
  if (ethernet && vlans[0] + vlans[1] != 0) {
    return errh->error(
        "with ETHERNET a frame's own tag gives its VLAN, so leave out INSIDE_VLAN and OUTSIDE_VLAN");
  }
  if (shared && (ethernet || (strict_said && settings.strict)))
    return errh->error("SHARED excludes ETHERNET, and STRICT, since an instance may see only one direction");
  settings.strict = settings.strict && !shared;
  if (capacity6 == kUnset) capacity6 = std::min(capacity, kDefaultCapacity6);
  if (udp != kUnset) timeouts.udp = settings.unanswered = udp;
  if (unanswered != kUnset) settings.unanswered = unanswered;
  settings.vlans = {static_cast<uint16_t>(vlans[0]), static_cast<uint16_t>(vlans[1])};
  path = view(file);
  for (const String& line : lines) {
    // Quotes round a whole rule hide its commas. Those within one are its own.
    bool quoted = !line.empty() && (line[0] == '"' || line[0] == '\'');
    statements.emplace_back(view(quoted ? cp_unquote(line) : line));
  }
  for (const String& words : set_files) {
    String name;
    Args args(element, errh);
    args.push_back_words(words).read_mp("NAME", AnyArg(), name).read_mp("FILE", FilenameArg(), file);
    if (args.complete() < 0) return errh->error("SET takes a name and a file");
    sets.push_back({std::string(view(name)), std::string(view(file))});
  }
  return 0;
}

bool FirewallRecipe::is_small() const {
  constexpr size_t kSmall = 32 << 10;
  auto size_of = [](const std::string& file) -> size_t {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) return 0;
    return S_ISREG(status.st_mode) ? status.st_size : kSmall + 1;
  };
  size_t bytes = size_of(path);
  for (const SetFile& set : sets) bytes += size_of(set.path);
  for (const std::string& statement : statements) bytes += statement.size();
  return bytes <= kSmall;
}

std::shared_ptr<firewall::Regime> FirewallRecipe::make(size_t shards, const firewall::Regime* before) const {
  auto start = std::chrono::steady_clock::now();
  policy::Reader reader;
  for (const SetFile& set : sets) reader.read_set(set.name, rule_file(set.path), set.path);
  for (const std::string& statement : statements)
    reader.read_statements(statement, "RULE '" + statement + "'");
  if (!path.empty()) reader.read_file(rule_file(path), path);
  auto regime = std::make_shared<firewall::Regime>(reader.finish(), settings, shards, before);
  regime->load_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return regime;
}

}  // namespace flowkeel
