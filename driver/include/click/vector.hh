// Click's growable array: std::vector with `int` sizes.
#pragma once
#include <click/glue.hh>

#include <vector>

template <typename T>
class Vector : public std::vector<T> {
  using Base = std::vector<T>;

 public:
  using size_type = int;
  using Base::Base;

  int size() const { return static_cast<int>(Base::size()); }
  void push_front(const T& value) { Base::insert(Base::begin(), value); }
  void pop_front() { Base::erase(Base::begin()); }
  decltype(auto) unchecked_at(int index) { return (*this)[index]; }
  decltype(auto) unchecked_at(int index) const { return (*this)[index]; }
};
