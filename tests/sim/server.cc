#include "tests/sim/server.hh"

namespace flowkeel::sim {

Server::Server(const Surroundings& surroundings, size_t number)
    : Machine(surroundings.world, surroundings.settings, number),
      around_(surroundings),
      node_(settings_, hosts()) {
  for (size_t i = 0; i < around_.kinds.size(); i++)
    functions_.push_back(std::make_unique<Function>(around_.kinds[i], i, node_, world_.dice.next()));
}

void Server::run(Thread& thread, size_t function, Direction direction, std::span<chain::Packet> packets) {
  std::vector<Work> batch(packets.size());
  for (size_t i = 0; i < packets.size(); i++) {
    batch[i].ip = static_cast<Buffer*>(packets[i].handle)->data();
    batch[i].size = packets[i].size;
  }
  chain::Shard& own = node_.shard(thread.shard);
  uint64_t lineage = around_.lineage(function, own.stage(function).head->stream().term);
  functions_[function]->process(thread.shard, direction, batch, lineage);
  for (size_t i = 0; i < packets.size(); i++) {
    packets[i].stamp = batch[i].stamp;
    if (batch[i].drop == Drop::kNone) {
      own.from_function(function, direction, packets[i]);
    } else {
      thread.free_packet(packets[i]);
    }
  }
}

}  // namespace flowkeel::sim
