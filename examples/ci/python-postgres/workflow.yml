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
    services:
      postgres:
        image: postgres:17
        env:
          POSTGRES_PASSWORD: for-tests-only
        ports: ["5432:5432"]
        options: --health-cmd pg_isready --health-interval 2s --health-retries 15
    defaults:
      run:
        shell: sbx step --base-policy {0}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      # Name your clone of sbx, and pin a commit.
      - uses: sbx-run/sbx/.github/actions/setup@main

      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
        env:
          PIP_INDEX_URL: https://registry.example.com/simple
      - run: .venv/bin/python -m unittest
        env:
          DATABASE_URL: postgresql://postgres:for-tests-only@localhost:5432/postgres
