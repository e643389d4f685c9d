name: Set up sbx
description: Build sbx from this action's own source, put it on PATH, and check that the runner can enforce a policy.

inputs:
  apparmor:
    description: Where AppArmor withholds user namespaces and sudo works, load a profile that allows them to sbx.
    default: "true"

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
    - if: inputs.apparmor == 'true' && runner.os == 'Linux'
      shell: bash
      env:
        SBX: ${{ steps.install.outputs.path }}
      run: bash "$GITHUB_ACTION_PATH/apparmor.sh" "$SBX"
    - shell: bash
      run: sbx doctor
