#include "driver/ip/filter_element.hh"

#include "driver/ip/datagram.hh"
#include "driver/ip/filter_parser.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int FilterElement::set_rules(const Vector<Rule>& rules, ErrorHandler* errh) {
  MatchProgram program;
  for (int index = 0; index < rules.size(); ++index) {
    const Rule& rule = rules[index];
    if (const String fault = add_filter_rule(program, rule.pattern, rule.output, this))
      return errh->error("pattern %d, '%.80s': %s", index, rule.pattern.printable().c_str(), fault.c_str());
  }
  program.finish(noutputs(), errh);
  _program = std::move(program);
  return 0;
}

void FilterElement::add_handlers() { add_getter<&FilterElement::program>(this, "program"); }

void FilterElement::push_batch(int, PacketBatch* batch) {
  Sorter sorter(this);
  Bytes windows[MatchProgram::nlayers];
  FOR_EACH_PACKET_SAFE (batch, packet) {
    windows[MatchProgram::link] = bytes_from(packet, packet->mac_header());
    windows[MatchProgram::network] = bytes_from(packet, packet->network_header());
    windows[MatchProgram::transport] = bytes_from(packet, packet->transport_header());
    sorter.add(_program.run(windows), packet);
  }
}

}  // namespace flowkeel::driver
