// Counts the packets of each direction, beside a monitor whose flow table is replicated.
// Port 0 carries traffic from inside to outside, and port 1 the reverse.
elementclass Function {
    flows :: Monitor(CAPACITY 65536);
    input[0] -> outbound :: Counter -> [0]flows[0] -> [0]output;
    input[1] -> inbound  :: Counter -> [1]flows[1] -> [1]output;
}
