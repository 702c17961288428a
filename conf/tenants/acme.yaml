# A tenant with two sites, and an address of each kind.
name: acme
zones: acme.test
gateways:
  hq: {cache_mib: 16}
  branch: {fail: open}
manifest:
  - {type: protected, gateway: hq, address: 198.19.0.0/24}
  - {type: dns, gateway: hq, address: 198.19.0.80, name: [www.acme.test, acme.test]}
  - {type: legacy, gateway: hq, address: 198.19.0.25, pop: west}
  - {type: bounce, gateway: hq, address: 198.18.40.0/24}
  - {type: protected, gateway: branch, address: 198.19.1.0/24}
functions:
  - {name: fw, type: firewall, rules: acme.rules, capacity: 65536, instances: {max: 2, packets: 100000}}
  - {name: mon, type: monitor, capacity: 65536}
