#include <flowkeel/rollback/node.hh>

namespace flowkeel::rollback {

std::string Layout::check() const {
  if (std::string fault = check_nodes(); !fault.empty()) return fault;
  if (node(master) == nullptr) return "the master '" + master + "' is not among the nodes";
  if (node(logger) == nullptr) return "the logger '" + logger + "' is not among the nodes";
  if (pairing.term == 0 || pairing.term > epoch) return "the master's term must be from 1 to the epoch";
  if (pairing.since == 0 || pairing.since > epoch) return "the logger's since must be from 1 to the epoch";
  if (snapshot_ms == 0 || snapshot_ms > 60'000) return "snapshot_ms must be from 1 to 60000";
  return {};
}

Node::Node(chain::Settings settings, Tuning tuning, std::span<chain::Host* const> hosts)
    : settings_(std::move(settings)), tuning_(tuning) {
  for (size_t i = 0; i < settings_.shards; i++) {
    shards_.push_back(std::make_unique<Shard>(settings_, tuning_, i, *hosts[i]));
    posts_.push_back({*hosts[i], shards_[i]->drops()});
  }
  master_ = std::make_unique<Master>(tuning_, posts_);
  for (size_t i = 0; i < shards_.size(); i++) shards_[i]->master_ = &master_->shard(i);
}

std::string Node::set_layout(const Layout& layout, Micros now) {
  if (std::string fault = layout.check(); !fault.empty()) return fault;
  if (layout.epoch == epoch()) return {};
  if (std::string fault = layout.check_age(epoch()); !fault.empty()) return fault;
  bool admitted = layout.admits(settings_.name, settings_.fabric.incarnation);
  if (admitted && layout.logger == settings_.name && !may_log)
    return "this graph has no InputLogger and OutputLogger, so it cannot be the logger";
  if (admitted && layout.master == settings_.name && !may_be_master)
    return "this graph has no FromLogger and ToLogger, so it cannot be the master";
  take_roles(layout.epoch, admitted ? &layout : nullptr, now);
  coordinate(now);
  return {};
}

void Node::take_roles(Epoch epoch, const Layout* layout, Micros now) {
  bool logs = layout != nullptr && layout->logger == settings_.name;
  if (!logs || (logger_ && logger_->pairing().since != layout->pairing.since)) logger_.reset();
  if (logs && !logger_) logger_ = std::make_unique<Logger>(tuning_, posts_, witnesses);
  for (size_t i = 0; i < shards_.size(); i++) {
    shards_[i]->logger_ = logs ? &logger_->shard(i) : nullptr;
    shards_[i]->take_layout(epoch, layout, now);
  }
  if (logs) logger_->pair(layout->pairing, now);

  bool runs = layout != nullptr && layout->master == settings_.name;
  master_->pair(runs ? layout->pairing : Pairing{}, runs ? layout->snapshot_ms * Micros{1000} : 0);
}

void Node::coordinate(Micros now) {
  for (const auto& shard : shards_) {
    // As good as the layout of that epoch, which may be unable to get here.
    if (shard->evicted_in() > epoch()) take_roles(shard->evicted_in(), nullptr, now);
  }
  deadline_ = master_->coordinate(now);
  if (logger_ && logger_->synced() && logger_->pairing() != reported_) {
    reported_ = logger_->pairing();
    chain::Event news(chain::Event::Kind::kSynced, epoch());
    news.term = reported_.term;
    news.since = reported_.since;
    posts_[0].host.report(news);
  }
  // Each on its own thread, where the functions expect to run.
  for (const Post& post : posts_) post.host.wake();
}

}  // namespace flowkeel::rollback
