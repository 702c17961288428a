// Seals clear packets for the provider.
#pragma once

#include <flowkeel/privacy/gateway/gateway.hh>

namespace flowkeel::privacy {

class Encryptor : public Half {
 public:
  explicit Encryptor(Gateway& gateway);

  // At most kMostParcels packets, each with kMostOverhead bytes of room before it.
  void process(std::span<Parcel> batch, Time time);

 private:
  struct Job {
    Clear clear;
    FlowKey6 key;  // as its pin has it
    uint64_t hash;
    Direction direction;
    size_t place;
    size_t largest_fragment;  // 0 unless it was reassembled
  };

  Drop prepare(std::span<uint8_t> packet, Job& job);
  // Returns the sealed packet, or nothing if it was dropped or cut up.
  std::span<uint8_t> finish(const Job& job);
  void process_copy(Parcel& parcel, Job& job);
  bool name(const Job& job, FlowKey6& names);
  FlowKey6 name_error(const Job& job, Ipv6& sender);
  void remember_alias(const Job& job, const FlowKey6& names);
  bool refuses_size(const Job& job, size_t sealed_size);

  std::array<Sealer, 2> sealers_;  // by direction
  std::array<Job, kMostParcels> jobs_;
  uint32_t identification_;
};

}  // namespace flowkeel::privacy
