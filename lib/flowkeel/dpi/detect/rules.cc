#include <flowkeel/dpi/detect/rules.hh>
#include <flowkeel/dpi/tokens/document.hh>

namespace flowkeel::dpi {
namespace {

using Json = nlohmann::json;

void require_sound(bool holds) {
  if (!holds) throw Error("the file is damaged: a rule refers to what is not there");
}

Keyword read_keyword(const Json& json, const Rules& rules) {
  Keyword keyword;
  keyword.text = from_hex(json.value("text", ""));
  keyword.length = json.value("length", keyword.text.size());
  keyword.nocase = json.value("nocase", false);
  keyword.at_start = json.value("at_start", false);
  keyword.at_end = json.value("at_end", false);
  for (const Json& part : json.value("parts", Json::array())) {
    keyword.parts.push_back({part.at(0), part.at(1)});
    require_sound(keyword.parts.back().piece < rules.pieces.size());
  }
  require_sound(keyword.parts.empty() != keyword.text.empty());
  return keyword;
}

Check read_check(const Json& json, const Rules& rules) {
  Check check;
  check.buffer = buffer_named(json.at("buffer").get<std::string>());
  check.negated = json.value("negated", false);
  check.relative = json.value("relative", false);
  check.first_only = json.value("first_only", false);
  check.low = json.value("low", 0);
  if (json.contains("high")) check.high = json["high"].get<int32_t>();
  if (json.contains("regex")) {
    check.kind = Check::Kind::kRegex;
    check.regex = Regex(from_hex(json["regex"].get<std::string>()), json.at("flags").get<std::string>());
  } else if (json.contains("keywords")) {
    for (const Json& keyword : json["keywords"]) check.keywords.push_back(read_keyword(keyword, rules));
  } else {
    check.kind = Check::Kind::kSize;
  }
  return check;
}

Rule read_rule(const Json& json, const Rules& rules) {
  Rule rule;
  rule.alert.sid = json.at("number");
  rule.alert.action = Action(choice_of(json.at("action"), {"alert", "drop", "reset", "pass"}));
  if (json.contains("threshold")) {
    const Json& own = json["threshold"];
    rule.alert.threshold = {
        Threshold::Kind(choice_of(own.at("kind"), {"", "limit", "threshold", "both", "detection_filter"})),
        Threshold::Track(choice_of(own.at("track"), {"by_src", "by_dst", "by_both", "by_rule", "by_flow"})),
        own.at("count"), own.at("seconds")};
  }
  rule.selector = json.at("selector");
  rule.silent = json.value("silent", false);
  for (const Json& check : json.at("checks")) {
    rule.checks.push_back(read_check(check, rules));
    rule.per_message = rule.per_message || rule.checks.back().buffer != Buffer::kPayload;
  }
  for (const Json& bit : json.value("bits", Json::array()))
    rule.bits.push_back(
        {FlowBit::Use(choice_of(bit.at(0), {"isset", "isnotset", "set", "unset", "toggle"})), bit.at(1)});
  return rule;
}

}  // namespace

std::shared_ptr<Rules> Rules::without_keys(const Document& document) {
  return Document::guarded([&] {
    auto rules = std::make_shared<Rules>();
    rules->format = Format::of(document.body);
    rules->descriptions = Descriptions(document.body);
    for (size_t stream : document.body.at("pieces")) {
      require_sound(stream < rules->format.streams.size());
      rules->pieces.push_back({static_cast<uint8_t>(stream), {}});
    }
    for (const Json& json : document.body.at("rules")) {
      for (size_t piece : json.at("anchors")) {
        require_sound(piece < rules->pieces.size());
        rules->pieces[piece].wakes.push_back(rules->rules.size());
      }
      rules->rules.push_back(read_rule(json, *rules));
    }
    return rules;
  });
}

std::shared_ptr<const Rules> Rules::of(const Document& document) {
  std::shared_ptr<Rules> rules = without_keys(document);
  rules->check =
      Document::guarded([&] { return block_from_hex(document.body.at("check").get<std::string>()); });
  require_sound(document.payload.size() == rules->pieces.size() * sizeof(Block));
  for (Reader in(bytes_of(document.payload)); !in.empty();) rules->keys.push_back(in.get<Block>());
  return rules;
}

}  // namespace flowkeel::dpi
