name: download-artifact
description: A stand-in, since act cannot download the real one offline.
inputs:
  pattern: {default: '*'}
  path: {default: '.'}
  merge-multiple: {default: 'false'}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: python3 "$STAND_IN_ACTIONS" download-artifact
