"""Real TCP and UDP traffic that notices what a failover does to it. `flowkeel.traffic.api` is the way in."""
