// The entry points by which Click and FastClick load the package. They do not act on EXPORT_ELEMENT.
#include "elements/bench/gcmstopwatch.hh"
#include "elements/bench/loadgenerator.hh"
#include "elements/bench/stopwatch.hh"
#include "elements/chain/chainnode.hh"
#include "elements/chain/fabricdevice.hh"
#include "elements/chain/virtualgateway.hh"
#include "elements/dpi/keyworddetect.hh"
#include "elements/dpi/keywordmatch.hh"
#include "elements/firewall/firewall.hh"
#include "elements/functions/monitor.hh"
#include "elements/functions/nat.hh"
#include "elements/geo/sharing.hh"
#include "elements/hotswap/hotswap.hh"
#include "elements/privacy/prefixmatchdecrypt.hh"
#include "elements/privacy/prefixmatchrules.hh"
#include "elements/provider/deduplicator.hh"
#include "elements/provider/redirector.hh"
#include "elements/provider/tenantedge.hh"
#include "elements/rewriters/ftpportmapper.hh"
#include "elements/rewriters/icmppingrewriter.hh"
#include "elements/rewriters/icmprewriter.hh"
#include "elements/rewriters/iprewriter.hh"
#include "elements/rewriters/iprewriterpatterns.hh"
#include "elements/rewriters/prefixed.hh"
#include "elements/rewriters/roundrobinipmapper.hh"
#include "elements/rewriters/sourceiphashmapper.hh"
#include "elements/rewriters/tcprewriter.hh"
#include "elements/rewriters/udprewriter.hh"
#include "elements/rollback/loggers.hh"
#include "elements/rollback/rollbacknode.hh"
#include "elements/rollback/shims.hh"
#include "elements/traffic/classswitch.hh"
#include "elements/traffic/loadbalancer.hh"
#include "elements/traffic/ratelimiter.hh"
#include "elements/traffic/scanguard.hh"

#include <vector>

// As in the hosts' <click/package.hh>. The bundled driver has no such header, and this file is linted against it.
extern "C" {
void click_provide(const char* name);
void click_unprovide(const char* name);
int click_add_element_type(const char* name, Element* (*make)(uintptr_t), uintptr_t argument);
void click_remove_element_type(int type);
}

namespace {

std::vector<int>& element_types() {
  static std::vector<int> types;
  return types;
}

template <class Class>
void add_type() {
  auto make = [](uintptr_t) -> Element* { return new Class; };
  element_types().push_back(click_add_element_type(Class().class_name(), make, 0));
}

}  // namespace

extern "C" int init_module() {
  click_provide("flowkeel");
  add_type<flowkeel::ChainNode>();
  add_type<flowkeel::RollbackNode>();
  add_type<flowkeel::InputLogger>();
  add_type<flowkeel::OutputLogger>();
  add_type<flowkeel::FromLogger>();
  add_type<flowkeel::ToLogger>();
  add_type<flowkeel::FabricDevice>();
  add_type<flowkeel::VirtualGateway>();
  add_type<flowkeel::LoadGenerator>();
  add_type<flowkeel::Stopwatch>();
  add_type<flowkeel::GcmStopwatch>();
  add_type<flowkeel::Firewall>();
  add_type<flowkeel::Monitor>();
  add_type<flowkeel::NAT>();
  add_type<flowkeel::LoadBalancer>();
  add_type<flowkeel::RateLimiter>();
  add_type<flowkeel::ClassSwitch>();
  add_type<flowkeel::HotSwap>();
  add_type<flowkeel::ScanGuard>();
  add_type<flowkeel::Sharing>();
  add_type<flowkeel::Redirector>();
  add_type<flowkeel::TenantEdge>();
  add_type<flowkeel::Deduplicator>();
  add_type<flowkeel::KeywordMatch>();
  add_type<flowkeel::KeywordDetect>();
  add_type<flowkeel::PrefixMatchEncrypt>();
  add_type<flowkeel::PrefixMatchDecrypt>();
  add_type<flowkeel::PrefixMatchRules>();
  add_type<flowkeel::Prefixed<flowkeel::FTPPortMapper>>();
  add_type<flowkeel::Prefixed<flowkeel::ICMPPingRewriter>>();
  add_type<flowkeel::Prefixed<flowkeel::ICMPRewriter>>();
  add_type<flowkeel::Prefixed<flowkeel::IPRewriter>>();
  add_type<flowkeel::Prefixed<flowkeel::IPRewriterPatterns>>();
  add_type<flowkeel::Prefixed<flowkeel::RoundRobinIPMapper>>();
  add_type<flowkeel::Prefixed<flowkeel::SourceIPHashMapper>>();
  add_type<flowkeel::Prefixed<flowkeel::TCPRewriter>>();
  add_type<flowkeel::Prefixed<flowkeel::UDPRewriter>>();
  return 0;
}

extern "C" void cleanup_module() {
  for (int type : element_types()) click_remove_element_type(type);
  element_types().clear();
  click_unprovide("flowkeel");
}
