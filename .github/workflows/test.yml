name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make build
      - run: bin/sbx doctor
      - run: bin/sbx probe
        if: ${{ !cancelled() }}
      - name: Unit tests
        if: ${{ !cancelled() }}
        run: make test-unit
      - name: Integration tests
        if: ${{ !cancelled() }}
        # -v lists each test that is skipped, with its reason.
        run: make test-integration TESTFLAGS='-v -timeout 35m'
      - name: Show what Seatbelt refused
        if: failure()
        run: |
          bin/sbx policy seatbelt
          log show --last 30m --style compact --predicate 'sender == "Sandbox"' | tail -n 500

  claude:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      # The tests withhold namespaces themselves, for the hosts that have none.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo env "PATH=$PATH" make test-agents AGENTS=claude

  # A hosted Ubuntu runner is the real thing behind the simulated host "ubuntu".
  action:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: sbx probe
      - id: sandboxed
        shell: sbx step {0}
        run: |
          echo 'answer=42' >> "$GITHUB_OUTPUT"
          if echo 'LEAKED=yes' >> "$GITHUB_ENV"; then exit 1; fi
      - name: The output arrived, and the variable did not
        env:
          ANSWER: ${{ steps.sandboxed.outputs.answer }}
        run: test "$ANSWER" = 42 && test -z "${LEAKED:-}"
