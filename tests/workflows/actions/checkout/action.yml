name: checkout
description: A stand-in, since act cannot download the real one offline.
inputs:
  fetch-depth: {default: '1'}
  persist-credentials: {default: 'true'}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: python3 "$STAND_IN_ACTIONS" checkout
