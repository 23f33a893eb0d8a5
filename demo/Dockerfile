# The images of docker-compose.yaml. The build context is the repository's root.

FROM rust:1.95-slim AS module
RUN rustup target add wasm32-unknown-unknown
WORKDIR /build
COPY . .
RUN cargo build --release --locked --target wasm32-unknown-unknown --lib

# Alpine links it statically, so it does not depend on the C library of Envoy's image.
FROM rust:1.95-alpine AS command
RUN apk add --no-cache musl-dev
WORKDIR /build
COPY . .
COPY --from=module /build/target/wasm32-unknown-unknown/release/mcp_bridge.wasm dist/
RUN EMBEDDED_MODULE=dist/mcp_bridge.wasm cargo build --release --locked --package mcp-bridge-cli

FROM envoyproxy/envoy:v1.40.2 AS gateway
COPY --from=command /build/target/release/mcp-bridge /usr/local/bin/
COPY demo/entrypoint.sh /usr/local/bin/
# A published port does not reach a container's loopback.
ENV LISTEN=0.0.0.0:10000 ADMIN=0.0.0.0:9901
HEALTHCHECK --interval=10s --start-period=30s CMD ["mcp-bridge", "ready"]
ENTRYPOINT ["entrypoint.sh"]
CMD ["run"]

FROM node:22-slim AS server
WORKDIR /srv
COPY demo/server/package*.json ./
RUN npm ci --ignore-scripts
COPY demo/server/*.mjs ./
USER node
CMD ["node", "main.mjs"]
