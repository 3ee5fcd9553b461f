ARG CADDY_IMAGE=caddy:2-alpine
FROM ${CADDY_IMAGE}

# The official program file asks for a capability, and so cannot start in a container that has none. A copy does not.
RUN cp /usr/bin/caddy /usr/local/bin/caddy \
    && mkdir -p /data/caddy /config/caddy \
    && chown -R 10002:10002 /data /config
COPY --chown=10002:10002 Caddyfile start.sh /etc/caddy/
USER 10002:10002
CMD ["sh", "/etc/caddy/start.sh"]
