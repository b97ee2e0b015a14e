#!/bin/bash
# Runs the pipeline until it ends or STOP_AFTER has passed, then writes the job's summary.
set -uo pipefail

if [ -z "${GITHUB_TOKEN:-}" ]; then
  echo "::error::Add the secret GH_PAT. Without it the work would be lost with this machine."
  exit 2
fi
if [ "${ORCHESTRATE_MODE:-}" = single ]; then
  export AGENT_ROLE="${AGENT_ROLE:-developer}"
fi

read -ra flags <<< "${PIPE_FLAGS:-}"
# One SIGINT, to pipe alone, makes it end the step and push.
timeout --foreground --preserve-status --signal INT --kill-after 10m "$STOP_AFTER" \
  pipe run "${PIPELINE:-saas}" --project output "${flags[@]}"
code=$?

case $code in
  0) verdict="The run succeeded." ;;
  2) verdict="The run could not start. The log says what is missing." ;;
  3) verdict="The run reached one of its limits." ;;
  5) verdict="The run needs a person. Mend what it names, then dispatch it again with the same inputs." ;;
  130) verdict="The run stopped before the job's time limit. Dispatch it again with the same inputs to go on." ;;
  *) verdict="The run failed (exit $code)." ;;
esac
{
  printf '## %s\n\n' "$verdict"
  # Indented, whatever an agent wrote stays text.
  { pipe status --project output; echo; pipe release status --project output; } 2>&1 | sed 's/^/    /'
} >> "$GITHUB_STEP_SUMMARY"
exit $code
