#include <flowkeel/dpi/traffic/http.hh>

#include <htp/htp.h>

namespace flowkeel::dpi {
namespace {

constexpr size_t kLongestHead = 128 << 10;
constexpr size_t kMostOpen = 512;
// libhtp's list of a connection's transactions never shrinks.
constexpr size_t kRestartAfter = 64;
constexpr size_t kBytesPerTransaction = 4096;

// In any case, unlike those that libhtp knows.
constexpr std::string_view kCommonMethods[] = {"get",     "put",     "post",   "head", "trace",
                                               "options", "connect", "delete", "patch"};

std::string string_of(const bstr* text) {
  return text == nullptr ? "" : std::string(reinterpret_cast<const char*>(bstr_ptr(text)), bstr_len(text));
}

// The path as libhtp has normalised it, and the query decoded.
std::string normalised_uri(htp_tx_t* transaction) {
  const htp_uri_t* parts = transaction->parsed_uri;
  if (parts == nullptr) return {};
  std::string uri = string_of(parts->path);
  if (bstr* query = parts->query == nullptr ? nullptr : bstr_dup(parts->query)) {
    uint64_t flags = 0;
    htp_urldecode_inplace(transaction->cfg, HTP_DECODER_URLENCODED, query, &flags);
    uri += "?" + string_of(query);
    bstr_free(query);
  }
  return parts->fragment == nullptr ? uri : uri + "#" + string_of(parts->fragment);
}

}  // namespace

struct HttpHooks {
  static HttpParser& of(htp_tx_t* transaction) {
    return *static_cast<HttpParser*>(htp_connp_get_user_data(transaction->connp));
  }

  // A transaction's user data counts the bytes of its heads, plus one once it is known.
  static int charge(htp_tx_t* transaction, size_t bytes) {
    HttpParser& self = of(transaction);
    const auto before = reinterpret_cast<size_t>(htp_tx_get_user_data(transaction));
    htp_tx_set_user_data(transaction, reinterpret_cast<void*>(before + bytes + (before == 0 ? 1 : 0)));
    self.open_ += before == 0 ? 1 : 0;
    self.field_bytes_ += bytes;
    return self.open_ <= kMostOpen && before + bytes <= 2 * kLongestHead ? HTP_OK : HTP_ERROR;
  }

  template <Side Sender>
  static int line(htp_tx_t* transaction) {
    HttpHead& head = of(transaction).heads_[Sender] = {};
    if (Sender == kClient) {
      head.line = string_of(transaction->request_line);
      head.protocol = string_of(transaction->request_protocol);
      head.method = string_of(transaction->request_method);
      head.target = string_of(transaction->request_uri);
      head.uri = normalised_uri(transaction);
      head.plausible = transaction->request_method_number != HTP_M_UNKNOWN ||
                       head.protocol.starts_with("HTTP/1") ||
                       std::ranges::count(kCommonMethods, folded(head.method)) != 0;
    } else {
      head.line = string_of(transaction->response_line);
      head.protocol = string_of(transaction->response_protocol);
      head.status = string_of(transaction->response_status);
      head.reason = string_of(transaction->response_message);
    }
    of(transaction).listener_.on_line(Sender, head);
    return charge(transaction, head.line.size());
  }

  template <Side Sender>
  static int raw_fields(htp_tx_data_t* data) {
    if (data->len != 0) of(data->tx).heads_[Sender].raw_fields += text_of({data->data, data->len});
    return charge(data->tx, data->len);
  }

  static int trailer(htp_tx_data_t* data) { return charge(data->tx, data->len); }

  template <Side Sender>
  static int head(htp_tx_t* transaction) {
    HttpHead head = std::exchange(of(transaction).heads_[Sender], {});
    const htp_table_t* fields =
        Sender == kClient ? transaction->request_headers : transaction->response_headers;
    for (size_t i = 0; i < htp_table_size(fields); i++) {
      const auto* field = static_cast<const htp_header_t*>(htp_table_get_index(fields, i, nullptr));
      head.fields.emplace_back(string_of(field->name), string_of(field->value));
    }
    if (Sender == kClient) head.host = string_of(transaction->request_hostname);
    of(transaction).listener_.on_head(Sender, head);
    return HTP_OK;
  }

  template <Side Sender>
  static int body(htp_tx_data_t* data) {
    if (data->data != nullptr && data->len != 0)
      of(data->tx).listener_.on_body(Sender, {data->data, data->len});
    return HTP_OK;
  }

  template <Side Sender>
  static int end(htp_tx_t* transaction) {
    of(transaction).listener_.on_end(Sender);
    return HTP_OK;
  }

  static int finished(htp_tx_t* transaction) {
    std::vector<htp_tx_t*>& list = of(transaction).finished_;
    if (std::ranges::count(list, transaction) == 0) list.push_back(transaction);
    return charge(transaction, 0);
  }

  static htp_cfg_t* settings() {
    static htp_cfg_t* const shared = [] {
      htp_cfg_t* made = htp_config_create();
      if (made == nullptr) throw std::bad_alloc();
      htp_config_set_server_personality(made, HTP_SERVER_IDS);
      htp_config_set_convert_lowercase(made, HTP_DECODER_URL_PATH, 0);
      htp_config_set_plusspace_decode(made, HTP_DECODER_URLENCODED, 0);
      htp_config_set_parse_request_cookies(made, 0);
      htp_config_set_parse_request_auth(made, 0);
      // Its own would keep back what it has inflated, while the packets went on.
      htp_config_set_response_decompression(made, 0);
      htp_config_set_field_limits(made, kLongestHead, kLongestHead);
      htp_config_set_log_level(made, HTP_LOG_NONE);
      htp_config_register_request_line(made, line<kClient>);
      htp_config_register_request_header_data(made, raw_fields<kClient>);
      htp_config_register_request_headers(made, head<kClient>);
      htp_config_register_request_body_data(made, body<kClient>);
      htp_config_register_request_trailer_data(made, trailer);
      htp_config_register_request_complete(made, end<kClient>);
      htp_config_register_response_line(made, line<kServer>);
      htp_config_register_response_header_data(made, raw_fields<kServer>);
      htp_config_register_response_headers(made, head<kServer>);
      htp_config_register_response_body_data(made, body<kServer>);
      htp_config_register_response_trailer_data(made, trailer);
      htp_config_register_response_complete(made, end<kServer>);
      htp_config_register_transaction_complete(made, finished);
      return made;
    }();
    return shared;
  }
};

const std::string* HttpHead::field(std::string_view name) const {
  for (const auto& [own, value] : fields) {
    if (std::ranges::equal(own, name, {}, [](char letter) { return folded(letter); })) return &value;
  }
  return nullptr;
}

HttpParser::HttpParser(HttpListener& listener) : listener_(listener) { restart(); }

HttpParser::~HttpParser() { htp_connp_destroy_all(parser_); }

void HttpParser::restart() {
  htp_connp_destroy_all(std::exchange(parser_, htp_connp_create(HttpHooks::settings())));
  if (parser_ == nullptr) throw std::bad_alloc();
  htp_connp_set_user_data(parser_, this);
  htp_connp_open(parser_, nullptr, 0, nullptr, 0, nullptr);
  collected_ = 0;
}

size_t HttpParser::memory() const {
  return (2 + open_) * kBytesPerTransaction + 3 * field_bytes_ + unparsed_[0].size() + unparsed_[1].size();
}

bool HttpParser::parse(Side side, Bytes bytes) {
  if (bytes.empty() || tunnelled_) return true;
  // Where a response's head is cut after a CR, libhtp takes the LF with a CR that begins the body for one line's end.
  std::string joined;
  if (side == kServer && std::exchange(owes_return_, false))
    bytes = bytes_of(joined.append("\r").append(text_of(bytes)));
  if (side == kClient || bytes.back() != '\r') return give(side, bytes);
  if (!give(side, bytes.first(bytes.size() - 1))) return false;
  const htp_tx_t* transaction = htp_connp_get_out_tx(parser_);
  owes_return_ = unparsed_[side].empty() && transaction != nullptr &&
                 transaction->response_progress == HTP_RESPONSE_HEADERS;
  if (!unparsed_[side].empty()) unparsed_[side] += '\r';
  return owes_return_ || !unparsed_[side].empty() || give(side, bytes.last(1));
}

bool HttpParser::give(Side side, Bytes bytes) {
  if (bytes.empty() || tunnelled_) return true;
  const int state = (side == kClient ? htp_connp_req_data : htp_connp_res_data)(parser_, nullptr,
                                                                                bytes.data(), bytes.size());
  tunnelled_ = state == HTP_STREAM_TUNNEL;
  if (state == HTP_STREAM_DATA_OTHER) {
    const size_t used =
        (side == kClient ? htp_connp_req_data_consumed : htp_connp_res_data_consumed)(parser_);
    unparsed_[side] = text_of(bytes.subspan(std::min(used, bytes.size())));
  }
  return state != HTP_STREAM_ERROR && state != HTP_STREAM_STOP;
}

bool HttpParser::feed(Side side, Bytes bytes) {
  auto resume = [&](Side one) {
    return tunnelled_ || parse(one, bytes_of(std::exchange(unparsed_[one], {})));
  };
  bool sound = true;
  if (unparsed_[side].empty()) {
    sound = parse(side, bytes);
  } else {
    unparsed_[side] += text_of(bytes);
  }
  sound = sound && resume(other(side)) && resume(side);
  collect();
  return sound && unparsed_[side].size() <= kLongestHead;
}

void HttpParser::collect() {
  for (htp_tx_t* transaction : std::exchange(finished_, {})) {
    const size_t bytes = reinterpret_cast<size_t>(htp_tx_get_user_data(transaction)) - 1;
    if (htp_tx_destroy(transaction) != HTP_OK) continue;
    field_bytes_ -= bytes;
    open_--;
    collected_++;
  }
  const bool idle =
      open_ == 0 && htp_connp_get_in_tx(parser_) == nullptr && htp_connp_get_out_tx(parser_) == nullptr;
  if (idle && collected_ >= kRestartAfter) restart();
}

void HttpParser::finish(Side side) {
  if (!tunnelled_)
    side == kClient ? htp_connp_req_close(parser_, nullptr) : htp_connp_close(parser_, nullptr);
}

}  // namespace flowkeel::dpi
