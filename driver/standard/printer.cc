#include "driver/standard/printer.hh"

namespace flowkeel::driver {

bool ContentsArg::parse(const String& text, Contents& result, const ArgContext& args) {
  String word = cp_unquote(text).upper();
  if (bool shown = false; BoolArg::parse(word.lower(), shown)) word = shown ? "HEX" : "NONE";
  if (word != "HEX" && word != "ASCII" && word != "NONE") return args.expected("HEX, ASCII or NONE", text);
  result = word == "HEX" ? Contents::hex : word == "ASCII" ? Contents::ascii : Contents::none;
  return true;
}

void append_contents(StringAccum& line, Bytes bytes, int most, Contents contents, const char* line_break) {
  const size_t group = contents == Contents::hex ? 4 : 8;
  for (size_t at = 0; at < bytes.size() && (most < 0 || at < size_t(most)); ++at) {
    if (at && at % group == 0) line << (at % (6 * group) ? " " : line_break);
    const uint8_t byte = bytes[at];
    if (contents == Contents::hex)
      line << "0123456789abcdef"[byte >> 4] << "0123456789abcdef"[byte & 0xF];
    else
      line << (byte < ' ' || byte > '~' ? '.' : static_cast<char>(byte));
  }
}

int HeaderPrinter::complete(Args& args) {
  return args.read("TIMESTAMP", _timestamp)
      .read("OUTFILE", FilenameArg(), _filename)
      .read("ACTIVE", _active)
      .complete();
}

void HeaderPrinter::add_handlers() {
  add_data_handlers("active", Handler::f_read | Handler::f_write, &_active);
}

int HeaderPrinter::initialize(ErrorHandler* errh) {
  const auto same_file = [this](const HeaderPrinter& old) { return old.writes(_filename); };
  if (!_filename || _predecessor.find(this, same_file)) return 0;
  if (!reserve_file(_filename))
    return errh->error("OUTFILE: cannot write %s: %s", _filename.c_str(), open_failure());
  return router()->hotswap_router() ? 0 : create(errh);
}

int HeaderPrinter::create(ErrorHandler* errh) {
  const int fd = start_file(this);
  _file = fd < 0 ? nullptr : fdopen(fd, "w");
  return _file ? 0 : errh->error("OUTFILE: cannot write %s: %s", _filename.c_str(), strerror(errno));
}

void HeaderPrinter::take_state(Element*, ErrorHandler* errh) {
  if (HeaderPrinter* old = _predecessor.get()) {
    inherit_file(*old);
    std::swap(_file, old->_file);
  } else if (_filename) {
    create(errh);
  }
}

void HeaderPrinter::cleanup(CleanupStage) {
  if (_file) fclose(std::exchange(_file, nullptr));
  release_file();
}

PacketBatch* HeaderPrinter::simple_action_batch(PacketBatch* batch) {
  if (!_active) return batch;
  StringAccum text;
  FOR_EACH_PACKET (batch, packet) {
    StringAccum line;
    if (_label) line << _label << ": ";
    if (_timestamp) line << packet->timestamp_anno() << ": ";
    if (describe(*packet, line)) text << line << '\n';
  }
  // One call, so that lines from several threads do not mix.
  FILE* file = _file ? _file : stderr;
  fwrite(text.data(), 1, text.length(), file);
  if ((fflush(file) != 0 || ferror(file)) && _file && !__atomic_exchange_n(&_failed, true, __ATOMIC_RELAXED))
    ErrorHandler::default_handler()->lerror(landmark(), "cannot write %s: %s", _filename.c_str(),
                                            strerror(errno));
  return batch;
}

}  // namespace flowkeel::driver
