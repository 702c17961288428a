# A NAT gateway written as a Click graph, behind a firewall. It runs the same with `mode: rollback`.
name: gateway
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
functions:
  - {name: fw,  type: firewall, rules: gateway.rules}
  - {name: nat, click: functions/gateway.click}
