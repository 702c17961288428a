#include "driver/ip/header_check.hh"

#include <click/straccum.hh>

#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int HeaderCheck::configure(Vector<String>& conf, ErrorHandler* errh) {
  Args args(conf, this, errh);
  return complete(args);
}

int HeaderCheck::complete(Args& args) {
  bool details = false;
  return args.read("CHECKSUM", _checksum).read("VERBOSE", _verbose).read("DETAILS", details).complete();
}

void HeaderCheck::add_handlers() {
  add_data_handlers("drops", Handler::f_read, &_drops);
  add_getter<&HeaderCheck::drop_details>(this, "drop_details");
}

PacketBatch* HeaderCheck::simple_action_batch(PacketBatch* batch) {
  return screen_batch(this, batch, [this](Packet* packet, Rejects& rejects) {
    const int fault = check(packet);
    if (likely(fault == no_fault)) return packet;
    if (count_up(_drops) == 0 || _verbose)
      click_chatter("%s: %s header check failed: %s", name().c_str(), _protocol, _faults[fault]);
    count_up(_drops_by_fault[fault]);
    return rejects.take(packet);
  });
}

String HeaderCheck::drop_details() const {
  StringAccum text;
  for (int fault = 0; fault < _faults.size(); ++fault)
    text << _drops_by_fault[fault] << '\t' << _faults[fault] << '\n';
  return text.take_string();
}

}  // namespace flowkeel::driver
