// Port 0 carries traffic from inside to outside, and port 1 the reverse.
elementclass Function {
    meter    :: BandwidthMonitor;
    balancer :: AdaptiveBalancer(198.18.2.1:8000, 198.18.2.1:8001, 198.18.2.1:8002);
    marker   :: PriorityMarker(THRESHOLD 10000);
    input[0] -> [0]meter[0] -> marker -> [0]balancer[0] -> [0]output;
    input[1] -> [1]balancer[1] -> [1]meter[1] -> [1]output;
}
