#include <flowkeel/dpi/blindbox/peer.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kMostClaimed = 256 << 20;
constexpr size_t kReportEvery = 256 << 10;
constexpr size_t kBytesPerRecord = 64;

}  // namespace

Peer::View::View(Side side, const Profile& profile, const RuleKeys& keys, Block seed, ByteQueue& out)
    : encoder(profile.format, keys, seed, out), cursor{0, side, profile.all_wants(side)} {
  analyzer.wanted[side] = cursor.wants.buffers;
  encoder.open(cursor);
}

void Peer::View::take(Side side, Record kind, Bytes data) {
  if (kind == Record::kEnd) analyzer.finish(side);
  if (!analyzer.feed(side, data))
    throw Error("the connection cannot be inspected: its HTTP is broken or too large");
}

void Peer::View::encode() {
  for (const Entry& entry : std::exchange(analyzer.entries[cursor.side], {})) encoder.put(cursor, entry);
  encoder.put(cursor, {Entry::kJudge});
}

Peer::Peer(Side own, const Profile& profile, const RuleKeys& keys, const std::array<Block, 2>& seeds)
    : own_(own),
      mine_(own, profile, keys, seeds[own], tokens),
      theirs_(other(own), profile, keys, seeds[other(own)], expected_) {}

void Peer::post(Record kind, Bytes data) {
  mine_.take(own_, kind, data);
  mine_.encode();
  records.post_with(kind, data, received_);
  unreported_ = 0;
  if (kind == Record::kProgress) return;
  unseen_.emplace_back(kind, text_of(data));
  unseen_bytes_ += data.size() + kBytesPerRecord;
}

void Peer::send(Bytes data) {
  sent_end_ = data.empty();
  post(sent_end_ ? Record::kEnd : Record::kData, data);
}

void Peer::take_tokens(Bytes bytes) {
  claimed_.append(bytes);
  if (claimed_.size() > kMostClaimed) throw Error("the peer has sent tokens for no data");
}

void Peer::take_records(Bytes bytes) {
  incoming_.append(bytes);
  const bool sound = incoming_.take_messages<Record>([&](Record kind, Bytes body) {
    take_record(kind, body);
    return true;
  });
  if (!sound) throw Error("the peer has sent a record that is too long");
  if (unreported_ > kReportEvery && !received_end_) post(Record::kProgress, {});
}

void Peer::take_record(Record kind, Bytes body) {
  Reader in(body);
  const auto seen = in.get<uint64_t>();
  const Bytes data = in.rest();
  if (!in.ok() || kind > Record::kProgress || (kind == Record::kData) == data.empty() ||
      data.size() > kLongestRecord || seen - seen_by_peer_ > unseen_.size() ||
      (received_end_ && kind != Record::kProgress)) {
    throw Error("the peer has sent a malformed record");
  }
  for (; seen_by_peer_ < seen; seen_by_peer_++, unseen_.pop_front()) {
    const auto& [own_kind, own_data] = unseen_.front();
    theirs_.take(own_, own_kind, bytes_of(own_data));
    unseen_bytes_ -= own_data.size() + kBytesPerRecord;
  }
  theirs_.take(other(own_), kind, data);
  theirs_.encode();
  // The middlebox has judged all the tokens that came before this record.
  const Bytes due = expected_.bytes();
  if (claimed_.size() < due.size() || !std::ranges::equal(due, claimed_.bytes().first(due.size())))
    throw Error("the peer's tokens do not match its data");
  claimed_.drop(due.size());
  expected_.drop(due.size());
  if (kind == Record::kProgress) return;

  mine_.take(other(own_), kind, data);
  checked.append(data);
  received_++;
  unreported_ += data.size() + kBytesPerRecord;
  received_end_ = kind == Record::kEnd;
}

}  // namespace flowkeel::dpi
