name: Production

on:
  push:
    branches: [release/prod]

permissions:
  contents: read

concurrency: production

jobs:
  deploy:
    # The push that creates the branch holds the bare starter, which nobody chose to publish.
    if: ${{ !github.event.created }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Deploy to Vercel
        env:
          VERCEL_TOKEN: ${{ secrets.VERCEL_TOKEN }}
          VERCEL_ORG_ID: ${{ secrets.VERCEL_ORG_ID }}
          VERCEL_PROJECT_ID: ${{ secrets.VERCEL_PROJECT_ID }}
          VERCEL_TELEMETRY_DISABLED: "1"
        run: |
          missing=""
          for name in VERCEL_TOKEN VERCEL_ORG_ID VERCEL_PROJECT_ID; do
            [ -n "${!name}" ] || missing="$missing $name"
          done
          if [ -n "$missing" ]; then
            echo "::notice::Nothing was deployed. Add these repository secrets:$missing"
            exit 0
          fi
          # Vercel builds the upload. Running outside the checkout keeps the project's packages away from the token.
          cd "$RUNNER_TEMP"
          npx --yes vercel@64 deploy --cwd "$GITHUB_WORKSPACE" --prod --yes --token "$VERCEL_TOKEN"
