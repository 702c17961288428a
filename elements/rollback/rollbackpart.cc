#include "elements/rollback/loggers.hh"
#include "elements/rollback/shims.hh"

#include <click/error.hh>

namespace flowkeel {

int RollbackPart::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (Args(conf, this, errh).read_mp("NODE", ElementCastArg("RollbackNode"), _node).complete() < 0) return -1;
  if (!_node->attach(_part, this))
    return errh->error("%s has another %s", _node->name().c_str(), class_name());
  return 0;
}

rollback::Witness RollbackPart::witness(int port) {
  if (port >= noutputs()) return {};
  return [this, port, mutex = std::make_shared<std::mutex>()](Bytes packet) {
    std::lock_guard one_shard(*mutex);
    send_copy(port, packet);
  };
}

EXPORT_ELEMENT(InputLogger)
EXPORT_ELEMENT(OutputLogger)
EXPORT_ELEMENT(FromLogger)
EXPORT_ELEMENT(ToLogger)

}  // namespace flowkeel
