#include "driver/summary/reader.hh"

#include <algorithm>
#include <click/args.hh>
#include <numeric>

#include "driver/api/characters.hh"

namespace flowkeel::driver::summary {
namespace {

/// Unlike in a configuration, `//` starts no comment and an apostrophe no quotation.
Vector<String> split_columns(std::string_view line) {
  Vector<String> words;
  for (const char *at = line.begin(), *end = line.end(); at < end; ++at) {
    const char* start = at;
    while (at < end && !is_space(*at)) at = *at == '"' ? cp_skip_quote(at, end) : at + 1;
    if (at > start) words.emplace_back(start, at);
    if (at == end) break;
  }
  return words;
}

bool describes_no_packet(std::string_view line) { return line.empty() || line[0] == '!' || line[0] == '#'; }

}  // namespace

String Reader::set_fields(const Vector<String>& names) {
  String fault;
  _columns.clear();
  // Every line costs time for each column, however short it is.
  for (const String& name : std::span(names.data(), std::min(names.size(), most_columns)))
    if (!_columns.emplace_back(find_field(name)) && !fault) fault = unknown_field(name);
  if (names.size() > most_columns) fault = "only " + String(most_columns) + " fields can be read";
  _column_order.resize(_columns.size());
  std::iota(_column_order.begin(), _column_order.end(), 0);
  std::ranges::stable_sort(_column_order, std::less(), [this](int column) { return _columns[column]; });
  return fault;
}

String Reader::set_flow(const Vector<String>& words, const Element* context) {
  constexpr const char* names[] = {"ip_src", "sport", "ip_dst", "dport", "ip_proto"};
  Record flow[2];
  bool valid = words.size() == 4 || words.size() == 5;
  for (int i = 0; valid && i < words.size(); ++i) {
    if (words[i] == "-") continue;
    IPAddress named;
    const bool is_address = (i == 0 || i == 2) && IPAddressArg::parse(words[i], named, context);
    const auto value = from_text(*find_field(names[i]), is_address ? named.unparse() : words[i], 0);
    valid = value.has_value();
    for (int reverse = 0; valid && reverse < 2; ++reverse)
      flow[reverse].emplace_back(find_field(names[reverse && i < 4 ? i ^ 2 : i]), *value);
  }
  if (!valid) return "expected 'SRC SPORT DST DPORT [PROTO]'";
  std::swap(flow, _flow);
  return {};
}

bool Reader::start(FILE* stream, const String& name, ErrorHandler* errh) {
  _stream = stream;
  _name = name;
  while (!_binary && !_held && read_line()) {
    _held = !describes_no_packet(_line);
    if (!_held) take_directive();
  }
  if (_columns.empty() && (_held || _binary || _warnings))
    errh->lerror(landmark(), "no '!data' line names the fields; if this is an IP summary dump, give FIELDS");
  else if (_number == 0)
    errh->error("%s is empty", name.c_str());
  else
    return true;
  return false;
}

bool Reader::next(Record& record) {
  record.clear();
  bool is_metadata = false;
  if (!std::exchange(_held, false) && !(_binary ? read_binary(is_metadata) : read_line())) return false;
  if (_binary ? is_metadata : describes_no_packet(_line))
    take_directive();
  else
    _binary ? parse_binary(record) : parse_text(record);
  if (!record.empty()) add_defaults(record);
  return true;
}

bool Reader::read_line() {
  if (!_stream || _ended) return false;
  _line.clear();
  int c = getc_unlocked(_stream);
  // The rest of a CRLF passes for an empty line with no number, so that a pipe is not waited on for more.
  if (std::exchange(_after_cr, false) && c == '\n') return true;
  _ended = c == EOF;
  if (_ended) return false;
  ++_number;
  for (; c != EOF && c != '\n' && c != '\r' && _line.size() <= longest_record; c = getc_unlocked(_stream))
    _line += static_cast<char>(c);
  _after_cr = c == '\r';
  _ended = _line.size() > longest_record;
  if (_ended) warn("this line is longer than 1 MiB; the rest of the file is not read");
  if (_line.starts_with("\xEF\xBB\xBF")) _line.erase(0, 3);
  _line.erase(0, _line.find_first_not_of(" \t"));
  return !_ended;
}

bool Reader::read_binary(bool& is_metadata) {
  if (_ended) return false;
  unsigned char word[4] = {};
  const size_t got = fread(word, 1, sizeof word, _stream);
  const size_t length = load_big_endian(word, 4) & INT32_MAX;
  is_metadata = word[0] & 0x80;
  ++_number;
  const bool possible = got == sizeof word && length >= sizeof word && length <= longest_record;
  _line.resize(possible ? length - sizeof word : 0);
  _ended = !possible || fread(_line.data(), 1, _line.size(), _stream) < _line.size();
  if (_ended && got) warn("this binary record is truncated or damaged; the rest of the file is not read");
  return !_ended;
}

void Reader::take_directive() {
  if (!_line.starts_with('!')) return;
  Vector<String> words = split_columns(_line);
  const String directive = words[0], argument = words.size() > 1 ? words[1] : String();
  words.pop_front();
  String fault;
  if (directive == "!data" || directive == "!contents") {
    fault = set_fields(words);
  } else if (directive == "!flowid") {
    fault = set_flow(words, nullptr);
  } else if (directive == "!proto" || directive == "!aggregate") {
    const auto value = from_text(*find_field(directive.substring(1)), argument, 0);
    if (!value) fault = "cannot parse '" + argument.substring(0, 80).printable() + "'";
    if (value && directive == "!proto") protocol = value->number;
    if (value && directive == "!aggregate") _aggregate = value->number;
  } else if (directive == "!IPSummaryDump") {
    _offsets_in_units = argument == "1.0";
  } else if (directive == "!binary") {
    _binary = true;
  }
  if (fault) warn(directive + ": " + fault);
}

void Reader::parse_text(Record& record) {
  Vector<String> words = split_columns(_line);
  if (words.size() > _columns.size() && words[_columns.size()][0] != '#')
    warn(ErrorHandler::xformat("this line has %d columns, but %d fields are named", words.size(),
                               _columns.size()));
  int icmp_type = 0;
  for (const int column : _column_order) {
    const Field* field = _columns[column];
    if (!field || column >= words.size() || words[column] == "-") continue;
    String& word = words[column];
    if (_offsets_in_units && field->style == Style::fragment_offset && is_digit(word[0])) {
      char* flags = nullptr;
      const unsigned long units = strtoul(word.c_str(), &flags, 10);
      word = String(8 * std::min<unsigned long>(units, UINT16_MAX)) + flags;
    }
    if (auto value = from_text(*field, word, icmp_type)) {
      if (field->place == Place::icmp && field->offset == 0) icmp_type = static_cast<int>(value->number);
      record.emplace_back(field, std::move(*value));
    } else {
      warn(field->name() + ": cannot parse '" + word.substring(0, 80).printable() + "'");
    }
  }
}

void Reader::parse_binary(Record& record) {
  std::string_view rest = _line;
  for (const Field* field : _columns) {
    // Nothing tells how long an unknown field is.
    if (!field || rest.empty()) break;
    if (auto value = from_binary(*field, rest))
      record.emplace_back(field, std::move(*value));
    else
      warn(field->name() + ": the value is cut short or out of range");
  }
  std::ranges::stable_sort(record, std::less(), &Record::value_type::first);
}

void Reader::add_defaults(Record& record) const {
  const Record& flow = _flow[number_at(record, Place::paint).value_or(0) & 1];
  record.insert(record.begin(), flow.begin(), flow.end());
  static const Field* const aggregate = find_field("aggregate");
  if (_aggregate) record.push_front({aggregate, Value{*_aggregate}});
}

void Reader::warn(const String& cause) {
  if (_warnings == most_warnings) return;
  ErrorHandler::default_handler()->lwarning(
      landmark(), "%s%s", cause.c_str(), ++_warnings == most_warnings ? " (no more will be reported)" : "");
}

}  // namespace flowkeel::driver::summary
