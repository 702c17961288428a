// Reads an element's configuration:
//
//   Args(conf, this, errh).read_mp("DEVNAME", _name).read("BURST", _burst).complete()
//
// `m` makes an argument mandatory and `p` lets it be given by position. Each read takes either a variable,
// or a parser and its variables. The variables change only when complete(), consume() or execute() succeeds.
#pragma once
#include <click/argtypes.hh>

#include <utility>

class Args : public ArgContext {
 public:
  explicit Args(ErrorHandler* errh = nullptr) : Args(nullptr, errh) {}
  explicit Args(const Element* context, ErrorHandler* errh = nullptr);
  explicit Args(const Vector<String>& conf, ErrorHandler* errh = nullptr) : Args(conf, nullptr, errh) {}
  Args(const Vector<String>& conf, const Element* context, ErrorHandler* errh = nullptr);
  Args(const Args&) = delete;
  ~Args();

  /// Reads from `conf` itself, so that consume() removes what was read from it.
  Args& bind(Vector<String>& conf);
  Args& push_back(const String& argument);
  Args& push_back_args(const String& text);
  Args& push_back_words(const String& text);

  template <typename... T>
  Args& read(const char* keyword, T&&... target) {
    return read_one(keyword, 0, target...);
  }
  template <typename... T>
  Args& read_m(const char* keyword, T&&... target) {
    return read_one(keyword, mandatory, target...);
  }
  template <typename... T>
  Args& read_p(const char* keyword, T&&... target) {
    return read_one(keyword, positional, target...);
  }
  template <typename... T>
  Args& read_mp(const char* keyword, T&&... target) {
    return read_one(keyword, mandatory | positional, target...);
  }
  template <typename T, typename V>
  Args& read_or_set(const char* keyword, T& variable, const V& fallback) {
    stage(variable) = fallback;
    return read(keyword, variable);
  }
  template <typename Parser, typename T, typename V>
  Args& read_or_set(const char* keyword, Parser parser, T& variable, const V& fallback) {
    stage(variable) = fallback;
    return read(keyword, parser, variable);
  }
  template <typename T, typename V>
  Args& read_or_set_p(const char* keyword, T& variable, const V& fallback) {
    stage(variable) = fallback;
    return read_p(keyword, variable);
  }
  /// For a parser that takes no variable. `read_with(KEYWORD, AnyArg())` accepts a keyword and ignores it.
  template <typename Parser>
  Args& read_with(const char* keyword, Parser parser) {
    if (const String* text = take(keyword, 0)) finish(parser.parse(*text, *this), *text);
    return *this;
  }

  /// Reads every occurrence of a keyword.
  template <typename Parser, typename T>
  Args& read_all(const char* keyword, Parser parser, Vector<T>& variable) {
    Vector<T>& values = stage(variable);
    bool parsed = true;
    for (const String& text : take_all(keyword)) {
      T value{};
      parsed &= finish(parser.parse(text, value, *this), text);
      values.push_back(std::move(value));
    }
    _read_status = parsed && !values.empty();
    return *this;
  }
  template <typename T>
  Args& read_all(const char* keyword, Vector<T>& variable) {
    return read_all(keyword, DefaultArg<T>(), variable);
  }

  /// Whether the last read found its argument and could parse it.
  bool read_status() const { return _read_status; }
  Args& read_status(bool& result) { return result = _read_status, *this; }
  bool status() const { return _status; }

  /// These return 0 or a negative error. complete() refuses arguments that were not read,
  /// consume() leaves only those, and execute() ignores them.
  int complete();
  int consume();
  int execute();

  /// Only in this driver: while this is set, it gets every keyword that this thread's elements look for.
  static inline thread_local Vector<String>* keyword_log = nullptr;

 private:
  enum { mandatory = 1, positional = 2 };

  struct Slot {
    virtual ~Slot() = default;
    virtual void store() = 0;
  };
  template <typename T>
  struct SlotFor final : Slot {
    explicit SlotFor(T& variable) : variable(variable) {}
    void store() override { variable = std::move(value); }
    T& variable;
    T value{};
  };

  template <typename T>
  T& stage(T& variable) {
    auto* slot = new SlotFor<T>(variable);
    keep(slot);
    return slot->value;
  }
  template <typename T>
  Args& read_one(const char* keyword, int flags, T& variable) {
    DefaultArg<T> parser;
    return read_one(keyword, flags, parser, variable);
  }
  template <typename Parser, typename T, typename... More>
  Args& read_one(const char* keyword, int flags, Parser& parser, T& variable, More&... more) {
    if (const String* text = take(keyword, flags))
      finish(parser.parse(*text, stage(variable), stage(more)..., *this), *text);
    return *this;
  }

  void keep(Slot* slot);
  const String* take(const char* keyword, int flags);
  Vector<String> take_all(const char* keyword);
  bool finish(bool parsed, const String& text);

  Vector<String> _own;
  Vector<String>* _conf = &_own;
  Vector<char> _used;
  Vector<const char*> _known;
  Vector<Slot*> _slots;
  String _value;
  int _position = 0;
  bool _status = true;
  bool _read_status = false;
};
