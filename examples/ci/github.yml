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
        shell: sbx step --policy ../sbx-policy.yaml {0}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false

      # Name your clone of sbx, and pin a commit.
      - uses: sbx-run/sbx/.github/actions/setup@main

      # The copy lies outside the workspace. The pull request's own .sbx.yaml
      # is loaded too, but is not trusted, so it can only tighten.
      - name: Take the policy from the base branch
        shell: bash
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.sha }}
        run: git show "$BASE:.sbx.yaml" > ../sbx-policy.yaml

      - id: test
        name: Build and test in the sandbox
        run: |
          make test
          echo "revision=$(git rev-parse --short HEAD)" >> "$GITHUB_OUTPUT"
          echo 'The tests passed.' >> "$GITHUB_STEP_SUMMARY"
