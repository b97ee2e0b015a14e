#!/bin/bash
# Two benchmarks of the Kubernetes sandbox, in the tests' cluster:
#   scripts/test --setup && scripts/setup/cluster up && scripts/setup/cluster run benches/kubernetes.sh [traffic|workers]
# PIPE names the binary. `workers` takes ten minutes, nearly all of it the one worker asleep.
set -euo pipefail
PIPE=$(readlink -f "${PIPE:-$(dirname "$0")/../target/release/pipe}")
export PIPE_IMAGE=pipe-test-claude PIPE_KUBERNETES_CPU=10m PIPE_KUBERNETES_MEMORY=32Mi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# repository FOLDER: commits what it holds.
repository() {
  git -C "$1" init -q -b main
  git -C "$1" add .
  git -C "$1" -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm Start
}

# The bytes on the busiest connection of a process, both ways, TLS and WebSocket framing included.
bytes_of() {
  ss -HtinpO | grep "pid=$1," | sed -E 's/.*bytes_sent:([0-9]+).*bytes_received:([0-9]+).*/\1 \2/' |
    awk '$1 + $2 > most { most = $1 + $2 } END { print most }'
}

traffic() {
  for folder in $(seq 200); do
    mkdir -p "large/src/$folder"
    for file in $(seq 100); do printf 'export const value = "%0500d";\n' "$folder$file" >"large/src/$folder/$file.ts"; done
  done
  repository large
  cat >traffic.toml <<'END'
name = "traffic"
start = "before"
[phases]
before = { run = "sleep 20", next = "change" }
change = { run = "echo '// changed' >>src/7/7.ts", next = "after" }
after = { run = "git log -1 --stat | grep -q src/7/7.ts && sleep 20", next = "done" }
done = { end = "success" }
END
  "$PIPE" run traffic.toml --project large --sandbox kubernetes --json >events &
  local engine=$! phase readings=()
  for phase in before after; do
    until grep step_started events | grep -q "\"$phase\""; do kill -0 $engine; sleep 0.2; done
    sleep 10
    readings+=("$(bytes_of $engine)")
  done
  wait $engine
  echo "20,000 files and their history, going in once: $((readings[0] / 1000)) KB"
  echo "a step that changes one file, with its commit going back in: $((readings[1] - readings[0])) bytes"
}

workers() {
  cat >workers.toml <<'END'
name = "workers"
start = "build"
[phases]
build = { role = "worker", each = "task", next = "done" }
done = { end = "success" }
END
  mkdir roles
  echo 'Do {{ task.id }}.' >roles/worker.md
  local jobs start took=()
  for jobs in 16 1; do
    mkdir -p "app$jobs/.knowledge/work"
    echo "{\"tasks\": [$(seq -s, -f '{"id": "T%g", "title": "Sleep"}' 16)]}" >"app$jobs/.knowledge/work/backlog.json"
    repository "app$jobs"
    start=$(date +%s%3N)
    "$PIPE" run workers.toml --project "app$jobs" --sandbox kubernetes --jobs $jobs --json \
      --agent-command 'sleep 30; touch $PIPE_TASK' >events
    took[jobs]=$(($(date +%s%3N) - start))
    echo "16 tasks of 30 s with --jobs $jobs, the whole command: ${took[jobs]} ms"
  done
  awk "BEGIN { printf \"16 workers against one: %.1f times as fast\n\", ${took[1]} / ${took[16]} }"
}

[ $# != 0 ] || set -- traffic workers
for benchmark; do "$benchmark"; done
