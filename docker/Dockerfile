# The default sandbox. `pipe` builds it on first use; PIPE_BASE_IMAGE sets BASE, which needs apt and Node 24.
ARG BASE=node:24-bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates chromium curl fonts-liberation git jq procps python3 python3-pip python3-venv ripgrep \
 && rm -rf /var/lib/apt/lists/*

ARG CLAUDE_CODE=2.1.358
ARG CODEX=0.177.4
RUN npm install --global --no-audit --no-fund --cache /tmp/npm \
      "@anthropic-ai/claude-code@${CLAUDE_CODE}" "@openai/codex@${CODEX}" \
 && rm -rf /tmp/npm \
 && claude --version && codex --version

ENV NEXT_TELEMETRY_DISABLED=1 NPM_CONFIG_UPDATE_NOTIFIER=false PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1
