# Deploys release/prod when a person merges into it.
# Needs the repository secrets VERCEL_TOKEN, VERCEL_ORG_ID and VERCEL_PROJECT_ID.
name: Production

on:
  push:
    branches: [release/prod]

permissions:
  contents: read

concurrency:
  group: production

jobs:
  deploy:
    # The push that creates the branch holds only the starter.
    if: ${{ !github.event.created }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - run: npm run lint && npm run typecheck && npm test
      - run: npm run acceptance
        env:
          PROVE: all
      - name: Deploy
        run: npx --yes vercel deploy --prod --yes --token "$VERCEL_TOKEN"
        env:
          VERCEL_TOKEN: ${{ secrets.VERCEL_TOKEN }}
          VERCEL_ORG_ID: ${{ secrets.VERCEL_ORG_ID }}
          VERCEL_PROJECT_ID: ${{ secrets.VERCEL_PROJECT_ID }}
