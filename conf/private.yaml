# A provider runs this load balancer, firewall and NAT on ciphertext, beyond a WireGuard tunnel. The sides are those
# of the enterprise's gateway, which alone has the key. docs/private-chains.md tells how to deploy it.
name: private
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
private:
  provider: flowkeel    # or nftables
  # key: private.key    # Without one, a key is made.
  # tunnel: {endpoint: provider.example:51820, public_key: ...}    # The lab has its own.
functions:
  - name: lb
    type: balancer
    clients: inside
    services:
      - name: web
        address: 198.18.2.100
        port: 80
        backends: [198.18.2.1:8001, 198.18.2.1:8002]
  - {name: fw,  type: firewall, rules: private.rules}
  - {name: nat, type: nat}
