# A private chain whose provider also inspects payloads and keeps a web cache, all on ciphertext. See docs/dpi.md.
name: inspected
protection: {mode: chain, failures: 1}
inside:  {interface: lan, address: 198.18.1.254/24}
outside: {interface: wan, address: 198.18.2.254/24}
private:
  provider: flowkeel
functions:
  - name: dpi
    type: dpi
    rules: inspected/web.rules
    block: inspected/blocked.txt
    watermarks: inspected/watermarks.txt
    cache_mib: 64
  - {name: fw,  type: firewall, rules: private.rules}
  - {name: nat, type: nat}
