# A tenant with one site, in the same private range as acme's.
name: globex
zones: globex.test
gateways:
  hq: {cache_mib: 16}
manifest:
  - {type: protected, gateway: hq, address: 198.19.0.0/24}
  - {type: dns, gateway: hq, address: 198.19.0.80, name: www.globex.test}
functions:
  - {name: fw, type: firewall, rules: globex.rules, capacity: 65536}
