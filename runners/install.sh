#!/bin/bash
# Makes a runner image of Ubuntu or Debian: GitHub's runner, its user, and kernelgate. The arguments go to pip.
set -euo pipefail

# Raise these monthly: Kubernetes turns the runner's own update off, and 30 days after a newer release GitHub may
# refuse this one. Its release page has the digests.
version=2.338.2
case $(uname -m) in
  x86_64) platform=x64 sha256=baebf204307bac6193480852732f0aba2ae97b6c5597c244f4d5558390147c40 ;;
  aarch64) platform=arm64 sha256=670adb2f268fe21dcbb58b3db0e0aa9d5b3bddfe2c651481336e561ff86de945 ;;
esac

# The runner needs ICU and Kerberos. Triton compiles against Python's headers as it runs.
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
  build-essential ca-certificates cmake curl git '?name(^libicu[0-9]+$)' libkrb5-3 python3-dev python3-venv
rm -rf /var/lib/apt/lists/*

useradd --create-home --uid 1001 --user-group runner
curl --fail --location --output /tmp/runner.tar.gz \
  "https://github.com/actions/runner/releases/download/v$version/actions-runner-linux-$platform-$version.tar.gz"
sha256sum --check <<<"$sha256  /tmp/runner.tar.gz"
runuser -u runner -- tar -C /home/runner -xzf /tmp/runner.tar.gz
rm /tmp/runner.tar.gz

# The runner's own, so that a job can add packages. They end with its container.
python3 -m venv /opt/venv
/opt/venv/bin/pip install --no-cache-dir nox "$@"
chown -R runner: /opt/venv
