# The Express example's files and nothing else: no Node, no C library, no shell and no users. Only their owner may read
# them, and NODE_OPTIONS loads one of them.
ARG EXPRESS_IMAGE
FROM ${EXPRESS_IMAGE} AS built
USER root
RUN echo "process.env.GREETING = 'Preloaded';" >again.cjs && chmod 600 server.js

FROM scratch
COPY --from=built --chown=1000:1000 /app /srv/shop
WORKDIR /srv/shop
ENV NODE_OPTIONS="--require ./again.cjs" PORT=80 HOSTNAME=0.0.0.0
ENTRYPOINT ["/no/such/program"]
