#include <click/args.hh>

#include "driver/api/characters.hh"
#include "driver/api/suggest.hh"

namespace {

/// The keyword of `KEYWORD value`, or nothing. A lone word in capitals is a value, as in ControlSocket(TCP).
String keyword_of(const String& argument) {
  String keyword, value;
  const bool shaped = cp_keyword(argument, &keyword, &value) && value;
  return shaped && flowkeel::driver::is_upper(keyword[0]) && keyword == keyword.upper() ? keyword : String();
}

}  // namespace

void ArgContext::error(const char* format, ...) const {
  va_list arguments;
  va_start(arguments, format);
  const String text = ErrorHandler::vxformat(format, arguments);
  va_end(arguments);
  _complained = true;
  if (_errh) _errh->report(ErrorHandler::el_error, {}, _keyword ? String(_keyword) + ": " + text : text);
}

bool ArgContext::expected(const char* what, const String& text) const {
  error("expected %s, not '%.80s'", what, text.printable().c_str());
  return false;
}

Args::Args(const Element* context, ErrorHandler* errh) : ArgContext(context, errh) {}

Args::Args(const Vector<String>& conf, const Element* context, ErrorHandler* errh)
    : ArgContext(context, errh), _own(conf), _used(conf.size()) {}

Args::~Args() {
  for (Slot* slot : _slots) delete slot;
}

Args& Args::bind(Vector<String>& conf) {
  _conf = &conf;
  _used.assign(conf.size(), false);
  _position = 0;
  return *this;
}

Args& Args::push_back(const String& argument) {
  _conf->push_back(argument);
  _used.push_back(false);
  return *this;
}

Args& Args::push_back_args(const String& text) {
  cp_argvec(text, *_conf);
  _used.resize(_conf->size());
  return *this;
}

Args& Args::push_back_words(const String& text) {
  cp_spacevec(text, *_conf);
  _used.resize(_conf->size());
  return *this;
}

void Args::keep(Slot* slot) { _slots.push_back(slot); }

Vector<String> Args::take_all(const char* keyword) {
  _keyword = keyword;
  _complained = false;
  _known.push_back(keyword);
  if (keyword_log) keyword_log->push_back(keyword);
  Vector<String> values;
  for (int i = 0; i < _conf->size(); ++i) {
    String word, value;
    if (_used[i] || !cp_keyword((*_conf)[i], &word, &value) || word != keyword) continue;
    _used[i] = true;
    values.push_back(value);
  }
  return values;
}

const String* Args::take(const char* keyword, int flags) {
  bool found = false;
  if (flags & positional && _position < _conf->size() && !keyword_of((*_conf)[_position])) {
    _used[_position] = true;
    _value = (*_conf)[_position++];
    found = !_value.empty();
  }
  // The last mention wins.
  if (const Vector<String> values = take_all(keyword); !values.empty()) {
    _value = values.back();
    found = true;
  }
  _read_status = false;
  if (!found && flags & mandatory) {
    error("required argument is missing");
    _status = false;
  }
  return found ? &_value : nullptr;
}

bool Args::finish(bool parsed, const String& text) {
  if (!parsed && !_complained) error("cannot parse '%.80s'", text.printable().c_str());
  _status &= parsed;
  return _read_status = parsed;
}

int Args::execute() {
  if (!_status) return ErrorHandler::error_result;
  for (Slot* slot : std::exchange(_slots, {})) {
    slot->store();
    delete slot;
  }
  return 0;
}

int Args::consume() {
  Vector<String> unread;
  for (int i = 0; i < _conf->size(); ++i)
    if (!_used[i]) unread.push_back((*_conf)[i]);
  _conf->swap(unread);
  bind(*_conf);
  return execute();
}

int Args::complete() {
  _keyword = nullptr;
  for (int i = 0; i < _conf->size(); ++i) {
    const String& argument = (*_conf)[i];
    if (_used[i] || !argument) continue;
    _status = false;
    if (const String keyword = keyword_of(argument)) {
      const String hint = flowkeel::driver::suggest(keyword, Vector<String>(_known.begin(), _known.end()));
      error("unknown or unsupported keyword %s%s", keyword.c_str(), hint.c_str());
    } else {
      error("too many arguments: '%.80s'", argument.printable().c_str());
    }
  }
  return execute();
}
