# Builds an app in the repository agent-<project_name>. Dispatch it again with the same inputs to go on.
name: Build an app
run-name: Build ${{ inputs.project_name }}

on:
  workflow_dispatch:
    inputs:
      project_name:
        description: The project, which lives in the repository agent-<name>
        required: true
        type: string
      build_task:
        description: What to build
        required: true
        type: string
      orchestrate_mode:
        description: The whole pipeline (smart), or one step of the developer (single)
        type: choice
        options: [smart, single]
        default: smart

permissions:
  contents: read

concurrency: build-${{ inputs.project_name }}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: ~/.local/bin/pipe
          key: pipe-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}
      - name: Build pipe
        if: steps.cache.outputs.cache-hit != 'true'
        timeout-minutes: 25
        run: rustup update --no-self-update stable && cargo +stable install --locked --path . --root ~/.local
      - if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ~/.local/bin/pipe
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Run the pipeline
        # Inputs reach the shell only as variables, so their text is never run.
        env:
          PROJECT_NAME: ${{ inputs.project_name }}
          BUILD_TASK: ${{ inputs.build_task }}
          ORCHESTRATE_MODE: ${{ inputs.orchestrate_mode }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GITHUB_TOKEN: ${{ secrets.GH_PAT }}
          VERCEL_TOKEN: ${{ secrets.VERCEL_TOKEN }}
          VERCEL_TEAM_ID: ${{ vars.VERCEL_TEAM_ID }}
          AUTO_SETUP_VERCEL: "true"
          PIPE_FLAGS: ${{ vars.PIPE_FLAGS }}
          # With the build above and the time to stop, this stays under the job's limit.
          STOP_AFTER: 320m
        run: PATH="$HOME/.local/bin:$PATH" bash .github/run-pipeline.sh
