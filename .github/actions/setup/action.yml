name: Set up sbx
description: Build sbx from this action's own source, put it on PATH, and check that the runner can enforce a policy.

outputs:
  path:
    description: The installed binary.
    value: ${{ steps.install.outputs.path }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"
    - shell: bash
      run: sbx doctor
