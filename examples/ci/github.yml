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
    defaults:
      run:
        # A pull request's own .sbx.yaml can only tighten that of its base.
        shell: sbx step --base-policy {0}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      # Name your clone of sbx, and pin a commit.
      - uses: sbx-run/sbx/.github/actions/setup@main

      - id: test
        name: Build and test in the sandbox
        run: |
          make test
          echo "revision=$(git rev-parse --short HEAD)" >> "$GITHUB_OUTPUT"
          echo 'The tests passed.' >> "$GITHUB_STEP_SUMMARY"
