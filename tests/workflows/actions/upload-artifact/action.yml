name: upload-artifact
description: A stand-in, since act cannot download the real one offline.
inputs:
  name: {default: 'artifact'}
  path: {default: ''}
  if-no-files-found: {default: 'warn'}
  retention-days: {default: ''}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: python3 "$STAND_IN_ACTIONS" upload-artifact
