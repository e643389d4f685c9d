# Copy to .github/workflows/test.yml.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      # Name your clone of sbx, and pin a commit.
      - uses: sbx-run/sbx/.github/actions/setup@main
      - uses: actions/setup-node@v6
        with:
          node-version: 22
          registry-url: https://private.example.com/
          package-manager-cache: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/sbx/workspaces-v1/*/data
          key: sbx-${{ runner.os }}-${{ hashFiles('**/package-lock.json') }}

      # npm and the install scripts get a placeholder, which works only at this host.
      - run: npm ci --prefer-offline --no-audit
        shell: sbx step --base-policy --secret NODE_AUTH_TOKEN@private.example.com {0}
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
      - run: npm test --workspaces
        shell: sbx step --base-policy {0}
