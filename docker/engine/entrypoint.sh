#!/bin/sh
# Starts pipe as the owner of compose.yaml, so that what it builds belongs to that user.
set -eu

for name in ${REQUIRED:-}; do
  if [ -z "$(printenv "$name")" ]; then
    echo "error: this profile needs $name; set it in .env" >&2
    exit 2
  fi
done

if [ "${ORCHESTRATE_MODE:-}" = single ]; then
  export AGENT_ROLE="${AGENT_ROLE:-developer}"
fi

if [ ! -e /compose.yaml ] || [ "$(id -u)" != 0 ]; then
  exec pipe "$@"
fi

user=$(stat -c %u /compose.yaml)
group=$(stat -c %g /compose.yaml)
HOME=$(mktemp -d)
# Docker creates a missing folder as root.
find "$HOME" output output-github -maxdepth 0 -user 0 -empty -exec chown "$user:$group" {} +
exec setpriv --reuid "$user" --regid "$group" --groups "$(stat -c %g /var/run/docker.sock)" pipe "$@"
