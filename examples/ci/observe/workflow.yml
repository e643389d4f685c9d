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

      # Take --observe out once the step's summary lists no more hosts.
      - run: make test
        shell: sbx step --base-policy --observe --report sbx-report.json {0}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: sbx-report
          path: sbx-report.json
