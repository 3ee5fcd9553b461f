services:
  caddy:
    ports: !override ["127.0.0.1:18080:80", "127.0.0.1:18443:443"]
