// A NAT gateway on one server, with no controller. Give neither device an address in the kernel.
//
//   click-install conf/gateway.click LAN=eth0 WAN=eth1

require(library functions/gateway.click);

define($LAN lan, $WAN wan, $NEXT_HOP 198.18.2.1);

AddressInfo(private 198.18.1.254 198.18.1.0/24 02:fc:00:00:00:01,
            public  $PUBLIC 02:fc:00:00:00:02);

// One side. It emits the IP packets that it receives whole, and sends to their destination annotation.
elementclass Side { $device, $self |
    queue :: Queue(4096) -> ToDevice($device);
    arp :: ARPQuerier($self) -> queue;

    FromDevice($device, PROMISC true) -> kinds :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800);
    kinds[0] -> ARPResponder($self) -> queue;
    kinds[1] -> [1]arp;
    kinds[2] -> Strip(14) -> CheckIPHeader -> IPReassembler
        -> ping :: IPClassifier(dst host $self and icmp type echo, -);
    ping[0] -> ICMPPingResponder -> [1]output;
    ping[1] -> [0]output;

    input -> IPFragmenter(1500) -> arp;
}

lan :: Side($LAN, private);
wan :: Side($WAN, public);
nat :: Function;

to_wan :: StaticIPLookup(0.0.0.0/0 $NEXT_HOP 0) -> wan;
lan[1] -> lan;
wan[1] -> to_wan;

// Hops are counted before translation, so that an error quotes the packet as its sender knows it.
lan[0] -> IPFilter(deny dst net private or dst net 224.0.0.0/3, allow src net private)
    -> outbound :: DecIPTTL -> [0]nat[0] -> to_wan;
wan[0] -> inbound :: DecIPTTL -> [1]nat[1] -> lan;
outbound[1] -> ICMPError(private, timeexceeded) -> lan;
inbound[1] -> ICMPError(public, timeexceeded) -> to_wan;
