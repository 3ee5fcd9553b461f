# Every field of a testbed file. It is read, and never connected to.
format: 1
name: desk
key_file: keys/id_rsa
link_speed_bps: 100_000_000
router:
  name: gateway
  address: 127.0.0.1
  port: 2201
  host_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
  jump: {address: 127.0.0.1, port: 2200, user: hop, host_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB}
  wan_address: 198.18.2.1
  lan_address: 198.18.1.1
server: {address: localhost, port: 2202, user: bench, test_address: 198.18.2.2, lan_address: 198.18.3.1}
client: {address: localhost, port: 2202, user: bench, namespace: client, test_address: 198.18.1.2, wifi: true}
target: {address: localhost, port: 2202, user: bench, namespace: target, test_address: 198.18.3.2}
