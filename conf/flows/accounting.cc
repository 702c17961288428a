// Accounting
//
// Charges each subscriber, a host on the inside, for its TCP packets but not for retransmissions. A retransmission whose
// payload differs from the original could carry data for free, so it is reported and charged.
//
// The handler `usage` has a line for each subscriber: its address, its bytes, and its reports.
#include "elements/tcp/flowelement.hh"

using namespace flowkeel;

class Accounting : public FlowElement<> {
 public:
  const char* class_name() const override { return "Accounting"; }

  int set_up(Args&, ErrorHandler* errh) override {
    _state.declare("accounts", _accounts);
    on(tcp::kSent, [this](Stream& stream) {
      const bool repeats = stream.repeated() != 0 && stream.repeated() == stream.segment().payload.size();
      if (!repeats || stream.conflicts()) charge(stream, stream.packet().size(), 0);
    });
    on(define(tcp::kRetransmission, &Stream::conflicts), [this](Stream& stream) { charge(stream, 0, 1); });
    return _accounts.allocate(1 << 16) ? 0 : errh->error("not enough memory");
  }

  void add_handlers() override {
    FlowElement::add_handlers();
    add_reader<Accounting, &Accounting::usage>("usage");
  }

 private:
  struct Account {
    Ipv6 subscriber;
    uint64_t bytes = 0;
    uint64_t reports = 0;

    Ipv6 key(unsigned) const { return subscriber; }
    void describe(auto& field) {
      field("subscriber", subscriber);
      field("bytes", bytes);
      field("reports", reports);
    }
  };

  void charge(const Stream& stream, uint64_t bytes, uint64_t reports) {
    const Ipv6 subscriber = oriented(stream.segment().key, stream.port()).source();
    auto entry = _accounts.find(subscriber);
    if (!entry) entry = _accounts.insert({subscriber}, kUntilErased);
    if (entry) _accounts.amend(entry, {subscriber, entry->bytes + bytes, entry->reports + reports});
  }

  std::string usage() const {
    std::string text;
    _accounts.for_each([&](const Account& each) {
      text += tcp::host_text(each.subscriber) + " " + std::to_string(each.bytes) + " " +
              std::to_string(each.reports) + "\n";
    });
    return text;
  }

  Table<Account> _accounts;
};

EXPORT_ELEMENT(Accounting)
