#include "elements/hotswap/hotswap.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/router.hh>

#include <flowkeel/state/carry.hh>

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

namespace flowkeel {
namespace {

// The router attachment that names the one HotSwap that does the work.
constexpr char kActingHotSwap[] = "flowkeel.hotswap";

const Element* find_chain_node(const Router& router) {
  for (int i = 0; i < router.nelements(); i++) {
    std::string_view name = router.element(i)->class_name();
    if (name == "ChainNode" || name == "RollbackNode") return router.element(i);
  }
  return nullptr;
}

}  // namespace

int HotSwap::configure(Vector<String>& conf, ErrorHandler* errh) {
  String directory;
  if (Args(conf, this, errh).read("DIRECTORY", StringArg(), directory).complete() < 0) return -1;
  if (directory && enter(directory, errh) < 0) return -1;
  if (router()->attachment(kActingHotSwap) != nullptr) return 0;
  router()->set_attachment(kActingHotSwap, this);
  return router()->hotswap_router() != nullptr ? refuse_chains(errh) : 0;
}

// Its peers know a node's incarnation and its place in the logs, which a swap would pull from under them.
int HotSwap::refuse_chains(ErrorHandler* errh) const {
  for (const Router* graph : {router()->hotswap_router(), router()}) {
    if (const Element* node = find_chain_node(*graph)) {
      return errh->error(
          "cannot hot-swap: the %s graph has %s :: %s, and a chain is changed by its controller; use "
          "`flowkeel apply`",
          graph == router() ? "new" : "running", node->name().c_str(), node->class_name());
    }
  }
  return 0;
}

int HotSwap::enter(const String& directory, ErrorHandler* errh) {
  _former_directory = open(".", O_PATH | O_CLOEXEC);
  if (chdir(directory.c_str()) == 0) return 0;
  return errh->error("DIRECTORY: %s: %s", directory.c_str(), std::strerror(errno));
}

void HotSwap::add_handlers() { add_data_handlers("losses", Handler::f_read, &_losses); }

Element* HotSwap::hotswap_element() const {
  Router* old = router()->hotswap_router();
  return old != nullptr && router()->attachment(kActingHotSwap) == this ? old->root_element() : nullptr;
}

void HotSwap::take_state(Element* old, ErrorHandler* errh) {
  for (const std::string& loss : Carrier::carry(old->router(), router())) {
    errh->warning("%s", loss.c_str());
    _losses += String(loss.c_str()) + "\n";
  }
}

void HotSwap::cleanup(CleanupStage) {
  if (_former_directory < 0) return;
  // A graph that was swapped in no longer has a hotswap router.
  if (router()->hotswap_router() != nullptr && fchdir(_former_directory) < 0)
    click_chatter("cannot return to the former working directory: %s", std::strerror(errno));
  close(_former_directory);
}

EXPORT_ELEMENT(HotSwap)

}  // namespace flowkeel
