// Opens what comes back from the provider.
#pragma once

#include <flowkeel/privacy/gateway/resolver.hh>

namespace flowkeel::privacy {

class Decryptor : public Half {
 public:
  explicit Decryptor(Gateway& gateway);

  // At most kMostParcels packets. Unless `directed`, their directions are not known, and the seals give them.
  void process(std::span<Parcel> batch, Time time, bool directed);

 private:
  struct Opener {
    ContextId id;
    std::unique_ptr<Gcm> gcm;
    std::shared_ptr<ReplayWindow> window;
  };
  struct Job {
    Clear clear;
    FlowKey6 names;  // both as the pin has them
    FlowKey6 key;
    uint64_t hash;
    ReplayWindow* window;
    uint32_t counter;
    uint32_t largest_fragment;  // 0 unless it came to the gateway in fragments
    Direction direction;
    bool rewritten;
    bool rewritten_twice;  // by the load balancer and the NAT
  };

  void adopt_setup();
  Drop open(const Sealed& sealed, Job& job);
  Drop open_in_new_context(const Sealed& sealed, std::span<uint8_t>& text);
  Drop prepare(const Parcel& parcel, Job& job);
  bool addressed_as_named(const uint8_t* header, const Job& job) const;
  bool ended_in_between(const Job& job);
  void avoid_collision(Job& job);
  Drop finish(Job& job);
  void process_uncommon(Parcel parcel, size_t place);
  Drop carry_out_rejection(std::span<uint8_t> error, size_t place);
  void deliver_datagram(const Job& job, size_t place);

  std::map<ContextId, Opener> openers_;
  Opener* last_ = nullptr;
  std::optional<Resolver> resolver_;
  bool directed_ = false;
  std::array<Job, kMostParcels> jobs_;
};

}  // namespace flowkeel::privacy
