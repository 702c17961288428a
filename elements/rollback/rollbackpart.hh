// The base of the four elements by which packets enter and leave a RollbackNode.
#pragma once

#include "elements/rollback/rollbacknode.hh"

namespace flowkeel {

class RollbackPart : public ListElement {
 public:
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

  using ListElement::send;
  // Sends a copy of each packet that it is shown from `port`. Empty if that output is not wired.
  rollback::Witness witness(int port);

 protected:
  explicit RollbackPart(RollbackNode::Part part) : _part(part) {}

  // For those that have no inputs.
  void receive(int, Packet*) override {}

  RollbackNode* _node = nullptr;

 private:
  RollbackNode::Part _part;
};

}  // namespace flowkeel
