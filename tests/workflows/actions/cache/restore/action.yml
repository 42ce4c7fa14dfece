name: cache/restore
description: A stand-in, since act cannot download the real one offline.
inputs:
  path: {required: true}
  key: {required: true}
  restore-keys: {default: ''}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: python3 "$STAND_IN_ACTIONS" restore
