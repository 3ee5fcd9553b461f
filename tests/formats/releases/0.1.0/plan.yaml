format: 1
name: every-part
description: Uses each part of a plan file.
topology: [forwarding, endpoint]
tunnels:
  - none
  - wireguard
  - tunnel: openvpn
    options:
      cipher: [aes-128-gcm, chacha20-poly1305]
      transport: [udp, tcp]
settings:
  - {firewall: off, link_mtu: 1400}
traffic:
  - kind: tcp
    direction: download
    streams: [1, 4]
  - kind: udp
    direction: upload
    rate_bps: 1000000
    payload: random
  - ping
design:
  factors: [cipher, transport]
cipher_speed: true
precision_percent: 5
budget_s: 30
duration_s: 4
warmup_s: 1
