// A time or an interval, in nanoseconds.
#pragma once
#include <click/string.hh>

#include <compare>
#include <ctime>

class Timestamp {
 public:
  using value_type = int64_t;
  using seconds_type = int64_t;
  static constexpr int64_t nsec_per_sec = 1'000'000'000;
  static constexpr int64_t subsec_per_sec = nsec_per_sec;

  constexpr Timestamp() = default;
  constexpr explicit Timestamp(long sec, uint32_t subsec = 0) : _nsec(sec * nsec_per_sec + subsec) {}
  constexpr explicit Timestamp(int sec, uint32_t subsec = 0) : Timestamp(long{sec}, subsec) {}
  constexpr explicit Timestamp(unsigned sec, uint32_t subsec = 0) : Timestamp(long{sec}, subsec) {}
  constexpr explicit Timestamp(double sec) : _nsec(static_cast<int64_t>(sec * 1e9 + (sec < 0 ? -.5 : .5))) {}
  constexpr Timestamp(const timespec& time) : _nsec(time.tv_sec * nsec_per_sec + time.tv_nsec) {}

  static constexpr Timestamp make_nsec(int64_t nsec) {
    Timestamp result;
    result._nsec = nsec;
    return result;
  }
  static constexpr Timestamp make_usec(int64_t usec) { return make_nsec(usec * 1000); }
  static constexpr Timestamp make_msec(int64_t msec) { return make_nsec(msec * 1'000'000); }
  static constexpr Timestamp make_sec(int64_t sec) { return make_nsec(sec * nsec_per_sec); }
  static constexpr Timestamp make_nsec(int64_t sec, uint32_t nsec) { return Timestamp(sec, nsec); }
  static constexpr Timestamp make_usec(int64_t sec, uint32_t usec) { return Timestamp(sec, usec * 1000); }
  static constexpr Timestamp make_msec(int64_t sec, uint32_t msec) { return make_usec(sec, msec * 1000); }

  /// The wall clock and the monotonic clock. Both follow --simtime.
  static Timestamp now();
  static Timestamp now_steady();
  /// The same without reading a clock: as of the start of this thread's round of tasks, or of its timer.
  static Timestamp recent();
  static Timestamp recent_steady();
  void assign_now() { *this = now(); }
  void assign_now_steady() { *this = now_steady(); }
  void assign_recent() { *this = recent(); }
  void assign_recent_steady() { *this = recent_steady(); }

  /// sec() rounds down, so the fractions are never negative.
  constexpr int64_t sec() const { return _nsec / nsec_per_sec - (_nsec % nsec_per_sec < 0); }
  constexpr uint32_t nsec() const { return static_cast<uint32_t>(_nsec - sec() * nsec_per_sec); }
  constexpr uint32_t subsec() const { return nsec(); }
  constexpr uint32_t usec() const { return nsec() / 1000; }
  constexpr uint32_t msec() const { return nsec() / 1'000'000; }
  constexpr int64_t nsecval() const { return _nsec; }
  constexpr int64_t usecval() const { return _nsec / 1000; }
  constexpr int64_t msecval() const { return _nsec / 1'000'000; }
  constexpr double doubleval() const { return static_cast<double>(_nsec) / 1e9; }
  constexpr explicit operator bool() const { return _nsec != 0; }
  String unparse() const;

  constexpr auto operator<=>(const Timestamp&) const = default;
  constexpr Timestamp operator+(Timestamp other) const { return make_nsec(_nsec + other._nsec); }
  constexpr Timestamp operator-(Timestamp other) const { return make_nsec(_nsec - other._nsec); }
  constexpr Timestamp operator-() const { return make_nsec(-_nsec); }
  constexpr Timestamp& operator+=(Timestamp other) { return *this = *this + other; }
  constexpr Timestamp& operator-=(Timestamp other) { return *this = *this - other; }

 private:
  int64_t _nsec = 0;
};
