# The image of pipe itself, for Compose. Build it from the repository's root.
ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
COPY . /src
# A builder that holds the binary already saves the compilation.
RUN test -x /usr/local/bin/pipe || cargo install --locked --path /src --root /usr/local

FROM ${BASE}
RUN test -e /etc/ssl/certs/ca-certificates.crt || { \
      apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 && \
      rm -rf /var/lib/apt/lists/*; }
COPY --from=build /usr/local/bin/pipe /usr/local/bin/pipe
COPY docker/engine/entrypoint.sh /entrypoint.sh
ENTRYPOINT ["sh", "/entrypoint.sh"]
