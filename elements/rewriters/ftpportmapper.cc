#include "elements/rewriters/ftpportmapper.hh"

#include "elements/rewriters/prefixed.hh"

namespace flowkeel {

int FTPPortMapper::configure(Vector<String>& conf, ErrorHandler* errh) {
  String control_name;
  String data_name;
  unsigned input = 0;
  if (Args(conf, this, errh)
          .read_mp("CONTROL_REWRITER", AnyArg(), control_name)
          .read_mp("DATA_REWRITER", AnyArg(), data_name)
          .read_mp("DATA_REWRITER_INPUT", input)
          .complete() < 0) {
    return -1;
  }
  RewriterElement* control = use_rewriter("CONTROL_REWRITER", control_name, errh);
  RewriterElement* data = use_rewriter("DATA_REWRITER", data_name, errh);
  if (control == nullptr || data == nullptr) return -1;
  _helper = {&control->core(), &data->core(), input};
  if (_helper.control->kind != Rewriter::Kind::kIp && _helper.control->kind != Rewriter::Kind::kTcp)
    return errh->error("CONTROL_REWRITER: '%s' is no IPRewriter or TCPRewriter", control_name.c_str());
  if (_helper.data->kind == Rewriter::Kind::kPing)
    return errh->error("DATA_REWRITER: '%s' does not rewrite TCP", data_name.c_str());
  if (input >= _helper.data->inputs.size() || _helper.data->inputs[input].mapper == nullptr)
    return errh->error("DATA_REWRITER_INPUT: '%s' has no input %u that makes mappings", data_name.c_str(),
                       input);
  control->expect_edits(FtpHelper::kMostConnections);
  open_state(false);
  return 0;
}

void FTPPortMapper::add_handlers() {
  HelperElement::add_handlers();
  add_reader<FTPPortMapper, &FTPPortMapper::unfollowed>("unfollowed");
}

Drop FTPPortMapper::help(Work& work) {
  Drop drop = _helper.process({work.ip, work.size}, _edited);
  if (drop != Drop::kNone || _edited.empty()) return drop;

  Packet*& packet = packet_of(work);
  size_t offset = work.ip - packet->data();
  packet->set_next(nullptr);
  packet->take(work.size - std::min<size_t>(work.size, _edited.size()));
  WritablePacket* resized = packet->put(offset + _edited.size() - packet->length());
  packet = resized;
  if (resized == nullptr) return Drop::kNoMemory;
  std::ranges::copy(_edited, resized->data() + offset);
  return Drop::kNone;
}

EXPORT_ELEMENT(FTPPortMapper)
EXPORT_ELEMENT(Prefixed<FTPPortMapper>)

}  // namespace flowkeel
