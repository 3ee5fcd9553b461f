x-on-host-network: &on-host-network
  build: {network: host}

services:
  prepare: *on-host-network
  web: *on-host-network
  jobs: *on-host-network
  upkeep: *on-host-network
  beat: *on-host-network
  lab: *on-host-network
  caddy: *on-host-network
