// The base of the elements that keep mappings: their input specifications, capacity and common handlers.
#pragma once

#include "elements/functions/functionelement.hh"
#include "elements/rewriters/patternreader.hh"

#include <flowkeel/rewriters/rewriter.hh>

namespace flowkeel {

class RewriterElement : public FunctionElement {
 public:
  static constexpr char kCastName[] = "FlowkeelRewriter";
  static constexpr char kDescription[] = "rewriters";

  explicit RewriterElement(Rewriter::Kind kind);

  const char* port_count() const override { return "1-/1-256"; }
  const char* flow_code() const override { return COMPLETE_FLOW; }
  void* cast(const char* name) override;
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;

  Rewriter& core() { return _core; }
  // Call from a helper's configure(), to have room for so many edited connections.
  void expect_edits(uint32_t connections);

 protected:
  // Like a timeout, but it may be zero.
  struct GuaranteeArg {
    static bool parse(const String& text, Millis& result, const ArgContext& args);
  };

  virtual void read_keywords(Args& args) = 0;
  void read_tcp_timeouts(Args& args);
  void add_table_handler(const char* name, uint8_t protocol);
  void add_lookup_handler(const char* name);

  Rewriter _core;
  Millis _streaming_timeout = 0;  // zero: as for any UDP flow

 private:
  // A write to the `capacity` handler.
  struct Resize : Input {
    explicit Resize(Rewriter& core) : core(core) {}
    void run(Bytes argument) override { core.limit->set_capacity(Reader(argument).get<uint32_t>()); }
    Rewriter& core;
  };

  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t, int port, std::span<Work> batch) override { _core.process(port, batch); }

  Fault read_input(const String& spec, int number, Rewriter::Input& input);
  Fault read_limit(const String& text);
  int write_capacity(const String& text, ErrorHandler* errh);
  int look_up(String& text, ErrorHandler* errh);
  std::string table_size() const { return std::to_string(_core.mappings.size()); }
  std::string size() const { return std::to_string(_core.limit->size()); }
  std::string capacity() const { return std::to_string(_core.limit->capacity()); }
  std::string failures() const { return std::to_string(_core.failures()); }

  References _references{*this, _state};
  PatternReader _reader{*this, _state, _references};
  std::deque<Mapper> _mappers;  // one for each input that has a single pattern
  FlowLimit _limit;
  RewriterElement* _shares_with = nullptr;
  Resize _resize{_core};
  uint32_t _edited_connections = 0;
};

}  // namespace flowkeel
