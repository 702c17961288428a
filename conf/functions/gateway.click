// The IP level of a NAT gateway: source NAT for TCP, UDP and ping, one port forward, and active-mode FTP.
// Port 0 carries traffic from inside to outside, and port 1 the reverse.
// gateway.yaml runs it as a protected function, and gateway.click between two Ethernet devices.

define($PUBLIC 198.18.2.254, $WEB_SERVER 198.18.1.1);

elementclass Function {
    IPRewriterPatterns(hidden $PUBLIC 20000-65535 - -,
                       web    - - $WEB_SERVER 8080);

    // Each rewriter's output 0 leads out, and its output 1 in.
    flows   :: IPRewriter(pattern hidden 0 1,  // from inside
                          drop,                // from outside, with no mapping
                          pattern web 1 0);    // from outside, to the forwarded port
    control :: TCPRewriter(pattern hidden 0 1, drop, MAPPING_CAPACITY 16384);
    pings   :: ICMPPingRewriter(pattern hidden 0 1, drop, MAPPING_CAPACITY 16384);
    flows[0], control[0], pings[0] -> [0]output;
    flows[1], control[1], pings[1] -> [1]output;

    input[0] -> leaving :: IPClassifier(dst tcp port ftp, icmp type echo, icmp, -);
    leaving[0] -> FTPPortMapper(control, flows, 0) -> [0]control;
    leaving[1] -> [0]pings;
    leaving[2] -> ICMPRewriter(flows control pings) -> [0]output;
    leaving[3] -> [0]flows;

    // A mapping matches on any input, so only the public address may get as far as the rewriters.
    input[1] -> arriving :: IPClassifier(not dst host $PUBLIC, dst tcp port www, src tcp port ftp,
                                         icmp type echo-reply, icmp, -);
    arriving[0] -> Discard;
    arriving[1] -> [2]flows;
    arriving[2] -> [1]control;
    arriving[3] -> [1]pings;
    arriving[4] -> ICMPRewriter(flows control pings) -> [1]output;
    arriving[5] -> [1]flows;
}
