#include "elements/privacy/gatewayrecipe.hh"

#include "elements/common/listelement.hh"

#include <click/confparse.hh>
#include <click/error.hh>

#include <malloc.h>

namespace flowkeel {
namespace {

std::string contents_of(const char* kind, const std::string& path, size_t most) {
  std::string text;
  std::string fault = read_file(String(path.data(), path.size()), most, text);
  if (!fault.empty()) throw privacy::Error(path + ": cannot read the " + kind + ": " + fault);
  // A parser's complaint would quote it.
  if (text.find("flowkeel-key ") < 256) throw privacy::Error(path + ": this is a key file, not a " + kind);
  return text;
}

}  // namespace

int GatewayRecipe::read_common(Args& args, ErrorHandler* errh) {
  String key_file, rules_file, labels_file;
  Vector<String> pool, services, revealed;
  if (args.read_m("KEY", FilenameArg(), key_file)
          .read("RULES", FilenameArg(), rules_file)
          .read("LABELS", FilenameArg(), labels_file)
          .read_all("POOL", AnyArg(), pool)
          .read_all("SERVICE", AnyArg(), services)
          .read_all("REVEAL", AnyArg(), revealed)
          .complete() < 0) {
    return -1;
  }
  key = view(key_file);
  rules = view(rules_file);
  labels = view(labels_file);
  for (const String& field : revealed) {
    if (field != "ttl" && field != "dscp") return errh->error("REVEAL takes ttl or dscp");
    (field == "ttl" ? settings.revealed.ttl : settings.revealed.dscp) = true;
  }
  std::string fault = fault_in([&] {
    for (const String& address : pool) settings.rewrites.add_pool(view(cp_unquote(address)));
    for (const String& service : services) settings.rewrites.add_service(view(cp_unquote(service)));
  });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

int GatewayRecipe::read(const Vector<String>& conf, const Element* element, ErrorHandler* errh) {
  String mode = "flow";
  uint32_t gateway = 0;
  Args args(conf, element, errh);
  args.read("MODE", WordArg(), mode)
      .read("MTU", BoundedIntArg(1280U, 65535U), settings.mtu)
      .read("CAPACITY", BoundedIntArg(1024U, 1U << 26), settings.capacity)
      .read("GATEWAY", BoundedIntArg(0U, 65535U), gateway)
      .read("CHECKSUM", settings.checksums)
      .read("CAPTURE", settings.capture);
  if (read_common(args, errh) < 0) return -1;
  if (mode != "flow" && mode != "endpoint") return errh->error("MODE is flow or endpoint");
  if (rules.empty() == labels.empty()) return errh->error("give RULES or LABELS, which holds its own rules");
  settings.mode = mode == "flow" ? privacy::Mode::kFlow : privacy::Mode::kEndpoint;
  settings.gateway = gateway;
  settings.checksums &= !settings.capture;
  return 0;
}

std::string GatewayRecipe::rules_text() const {
  return contents_of("rule file", rules, policy::kLargestFile);
}

std::string GatewayRecipe::labels_text() const {
  return contents_of("label file", labels, 8 * policy::kLargestFile);
}

std::shared_ptr<privacy::Setup> GatewayRecipe::make() const {
  const privacy::Keys keys = privacy::Keys::read(key);
  auto setup = labels.empty() ? privacy::Setup::make(settings, keys, rules_text(), rules, false)
                              : privacy::Setup::make(settings, keys, labels_text(), labels, true);
  malloc_trim(0);  // reading large rules takes several times what is kept
  return setup;
}

}  // namespace flowkeel
