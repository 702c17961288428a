// The part of FunctionElement that has the handlers behind `flowkeel flows`. docs/flows.md describes them.
#include "elements/functions/functionelement.hh"

#include <click/confparse.hh>

namespace flowkeel {
namespace {

struct FlowQuery {
  flows::Filter filter;
  String cursor;
  uint32_t limit = flows::kMostRows;
  bool all = false;

  int parse(const String& text, Element* element, ErrorHandler* errh) {
    Vector<String> conf;
    cp_argvec(text, conf);
    String protocol;
    String address;
    String port;
    bool given[3] = {};
    Args args(conf, element, errh);
    args.read("PROTOCOL", AnyArg(), protocol).read_status(given[0]);
    args.read("ADDRESS", AnyArg(), address).read_status(given[1]);
    args.read("PORT", AnyArg(), port).read_status(given[2]);
    args.read("CURSOR", AnyArg(), cursor).read("LIMIT", BoundedIntArg(1U, UINT32_MAX), limit);
    if (args.read("ALL", all).complete() < 0) return -1;
    if (given[0] && !filter.set_protocol(view(protocol)))
      return errh->error("PROTOCOL: expected tcp, udp, icmp, icmpv6 or a number up to 255");
    if (given[1] && !filter.set_address(view(address)))
      return errh->error("ADDRESS: expected an address or a prefix");
    if (given[2] && !filter.set_port(view(port))) return errh->error("PORT: expected a port or a range");
    return 0;
  }

  std::optional<flows::Cursor> position() const {
    return cursor.empty() ? 0 : parse_number(view(cursor), UINT64_MAX);
  }
};

constexpr const char* kBusy = R"({"busy":true})";
constexpr const char* kBadCursor = "CURSOR: expected the 'next' of an earlier reply";

std::string step_json(const flows::Browser::Step& step) {
  return "\"visited\":" + std::to_string(step.visited) + ",\"matched\":" + std::to_string(step.matched) +
         ",\"next\":" + (step.next ? '"' + std::to_string(*step.next) + '"' : "null");
}

String as_string(const std::string& text) { return {text.data(), static_cast<int>(text.size())}; }

}  // namespace

int FunctionElement::read_flow_page(int, String& text, Element* element, const Handler*, ErrorHandler* errh) {
  auto* self = static_cast<FunctionElement*>(element);
  FlowQuery query;
  if (query.parse(text, element, errh) < 0) return -1;
  if (!query.position()) return errh->error(kBadCursor);
  if (self->_state.recovering()) {
    text = kBusy;
    return 0;
  }
  Turn turn(*self);
  self->keep_time();
  std::string rows;
  flows::Browser::Step step = self->_browser->list(query.filter, *query.position(), query.limit, rows);
  text = as_string("{\"flows\":[" + rows + "]," + step_json(step) + "}");
  return 0;
}

int FunctionElement::read_flow_events(int, String& text, Element* element, const Handler*,
                                      ErrorHandler* errh) {
  FlowQuery query;
  if (query.parse(text, element, errh) < 0) return -1;
  auto cursor = flows::parse_event_cursor(view(query.cursor));
  if (!cursor && !query.cursor.empty()) return errh->error(kBadCursor);
  flows::EventRing& events = static_cast<FunctionElement*>(element)->_browser->events;
  text = as_string(events.read(query.filter, cursor, flows::wall_clock_ms()));
  return 0;
}

int FunctionElement::write_flow_delete(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<FunctionElement*>(element);
  FlowQuery query;
  if (query.parse(text, element, errh) < 0) return -1;
  if (!query.position()) return errh->error(kBadCursor);
  if (query.filter.empty() && !query.all)
    return errh->error("give PROTOCOL, ADDRESS or PORT, or ALL true to delete every flow");
  Turn turn(*self);
  self->keep_time();
  self->_last_deletion = self->_browser->erase(query.filter, *query.position());
  return 0;
}

std::string FunctionElement::last_deletion() const {
  if (!_last_deletion) return kBusy;
  return "{" + step_json(*_last_deletion) + ",\"safe\":" + (_browser->settled() ? "true}" : "false}");
}

void FunctionElement::add_flow_handlers() {
  set_handler("flow_page", Handler::f_read | Handler::f_read_param, read_flow_page);
  set_handler("flow_events", Handler::f_read | Handler::f_read_param, read_flow_events);
  add_write_handler("flow_delete", write_flow_delete, 0);
  add_reader<FunctionElement, &FunctionElement::last_deletion>("flow_deleted");
}

}  // namespace flowkeel
