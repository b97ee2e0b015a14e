# Runs a pipeline from `.env`. docs/hosting.md has the details.
#
#   docker compose up                     builds in output/
#   docker compose --profile github up    builds on GitHub, in the repository agent-$PROJECT_NAME
#   docker compose --profile preview up   serves the app in output/ at http://127.0.0.1:3000
#
# Only the engine runs in these containers. It starts the agent in another one, which has no key, network or socket.
name: pipe

x-engine: &engine
  build:
    context: .
    dockerfile: docker/engine/Dockerfile
    args:
      BUILDER: ${ENGINE_BUILDER:-rust:1.95-bookworm}
      BASE: ${ENGINE_BASE:-debian:bookworm-slim}
  env_file:
    - path: .env
      required: false
  # The preview listens on loopback, which is then the host's.
  network_mode: host
  # Time to end the step, commit and push.
  stop_grace_period: 1m
  # Docker finds the sandbox's mounts on the host, so each folder has the same path on both sides.
  working_dir: ${PWD:?run Compose from a shell, in the folder of compose.yaml}
  volumes:
    - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    - ./compose.yaml:/compose.yaml:ro
    - ${PWD}/output:${PWD}/output
    - ${PWD}/output-github:${PWD}/output-github
    - ${PWD}/pipelines:${PWD}/pipelines:ro
    - ${PWD}/roles:${PWD}/roles:ro
    - ${PWD}/strategies:${PWD}/strategies:ro

# These may also come from the shell, which beats `.env`.
x-settings: &settings
  ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  CLAUDE_CODE_OAUTH_TOKEN: ${CLAUDE_CODE_OAUTH_TOKEN:-}
  BUILD_TASK: ${BUILD_TASK:-}
  ORCHESTRATE_MODE: ${ORCHESTRATE_MODE:-}
  AGENT_ROLE: ${AGENT_ROLE:-}
  MAX_CYCLES: ${MAX_CYCLES:-}
  MAX_DEV_CYCLES: ${MAX_DEV_CYCLES:-}
  REVIEW_EVERY: ${REVIEW_EVERY:-}

services:
  local:
    <<: *engine
    # The empty profile is on when no other is asked for.
    profiles: ["", local]
    environment:
      <<: *settings
      PROJECT_NAME: ""
    command: run ${PIPELINE:-saas} --project output ${PIPE_FLAGS:-}

  github:
    <<: *engine
    profiles: [github]
    environment:
      <<: *settings
      GITHUB_TOKEN: ${GITHUB_TOKEN:-}
      PROJECT_NAME: ${PROJECT_NAME:-}
      REQUIRED: GITHUB_TOKEN PROJECT_NAME
    command: run ${PIPELINE:-saas} --project "output-github/${PROJECT_NAME:-}" ${PIPE_FLAGS:-}

  preview:
    <<: *engine
    profiles: [preview]
    command: preview --project output --port ${PREVIEW_PORT:-3000}
