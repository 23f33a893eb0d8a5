# The images of docker-compose.yaml. The build context is the repository's root.

FROM rust:1.95-slim AS module
RUN rustup target add wasm32-unknown-unknown
WORKDIR /build
COPY . .
RUN cargo build --release --locked --target wasm32-unknown-unknown --lib

FROM envoyproxy/envoy:v1.40.2 AS envoy
WORKDIR /srv
COPY --from=module /build/target/wasm32-unknown-unknown/release/mcp_bridge.wasm dist/
COPY envoy/envoy.yaml envoy/
# The one change to the tested config: a published port does not reach a container's loopback.
RUN sed -i 's/address: 127.0.0.1, port_value: 10000/address: 0.0.0.0, port_value: 10000/' envoy/envoy.yaml \
    && grep -q 'address: 0.0.0.0' envoy/envoy.yaml
CMD ["envoy", "--config-path", "envoy/envoy.yaml"]

# Alpine links it statically, so it does not depend on the C library of Envoy's image.
FROM rust:1.95-alpine AS command
RUN apk add --no-cache musl-dev
WORKDIR /build
COPY . .
RUN cargo build --release --locked --package mcp-bridge-cli

FROM envoy AS envoy-for-upstream
COPY --from=command /build/target/release/mcp-bridge /usr/local/bin/
ENV LISTEN=0.0.0.0:10000
CMD ["mcp-bridge", "run"]

FROM node:22-slim AS server
WORKDIR /srv
COPY demo/server/package*.json ./
RUN npm ci --ignore-scripts
COPY demo/server/*.mjs ./
USER node
CMD ["node", "main.mjs"]
