#!/bin/sh
# The entry point of the gateway's image: `mcp-bridge`, with what differs inside a container.
set -eu

files=$(printf '%s\n' "${UPSTREAM_TOKEN_FILE:-}" "${TLS_KEY:-}" "${SERVERS:-}" "${TLS_CERT:-}" "${UPSTREAM_CA:-}" \
  "${JWT_CA:-}" "${SETTINGS:-}")

# Root serves only to become Envoy's user or, if a mounted file is closed to that user, the file's owner.
if [ "$(id -u)" = 0 ] && [ -z "${HAS_CHOSEN_USER:-}" ]; then
  user=101
  for file in $files; do
    setpriv --reuid "$user" --regid "$user" --clear-groups test -r "$file" || user=$(stat -L -c %u "$file")
  done
  HAS_CHOSEN_USER=1 exec setpriv --reuid "$user" --regid "$user" --clear-groups --no-new-privs "$0" "$@"
fi

for file in $files; do
  if [ ! -r "$file" ]; then
    echo "User $(id -u) cannot read $file. Give all mounted files one owner, and run the container as root or as that owner." >&2
    exit 1
  fi
done

loopback='://(127\.[0-9.]+|localhost|\[::1\])([:/"]|$)'
remedy="In a container, 127.0.0.1 and localhost are the container itself. For a server on the Docker host, write
host.docker.internal. On Linux that server must listen on more than loopback."
if printf %s "${UPSTREAM:-}" | grep -Eiq "$loopback"; then
  echo "$remedy" >&2
  exit 1
elif [ -n "${SERVERS:-}" ] && grep -Eiq "$loopback" "$SERVERS"; then
  echo "Warning: $remedy" >&2
fi

if [ "${SERVERS:-}" = /run/mcp-bridge/servers ]; then
  echo "Docker follows this file only while it is saved in place. To follow a save by rename, set SERVERS_FOLDER." >&2
fi

# The demo server shares this container's network.
if [ -z "${UPSTREAM:-}${SERVERS:-}" ]; then
  export UPSTREAM=http://127.0.0.1:3001/mcp
fi

# The gateway listens on every address of the container, so what counts is where the port is published.
case ${PUBLISHED_AT:-} in
  127.* | '[::1]':*) export ALLOW_UNAUTHENTICATED=true ;;
esac

exec mcp-bridge "$@"
