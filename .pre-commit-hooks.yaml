- id: kernelgate-audit
  name: kernelgate audit
  description: Fail where a fork's pull request can start a job on a self-hosted runner.
  entry: kernelgate audit
  language: python
  files: ^\.github/workflows/
  pass_filenames: false

- id: kernelgate-workflows
  name: kernelgate workflows
  description: Fail where the generated workflows no longer follow from kernelgate.yml.
  entry: kernelgate workflows --check
  language: python
  files: (^|/)(kernelgate[^/]*\.yml|noxfile\.py)$
  pass_filenames: false

- id: kernelgate-inventory
  name: kernelgate inventory
  description: List the kernels of committed GPU binaries, and fail on one that is unreadable or holds none.
  entry: kernelgate inventory
  language: python
  files: \.(co|hsaco|cubin)$
  verbose: true
