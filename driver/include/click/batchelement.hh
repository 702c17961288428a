// FastClick's base class for elements that handle batches. Here every Element can.
#pragma once
#include <click/element.hh>
#include <click/packetbatch.hh>

class BatchElement : public Element {};
