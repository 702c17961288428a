# Each inside host gets 200 Mbit/s each way, and may open 2,000 TCP connections a second.
name: limiter
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: syns, type: limiter, rate: 2000 connections/s, burst: 2000 connections, per: inside, direction: outbound}
  - {name: fw,   type: firewall, rules: edge.rules}
  - {name: fair, type: limiter, rate: 200 Mbit/s, per: inside}
  - {name: nat,  type: nat}
