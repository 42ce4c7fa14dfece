# In a clone of kernelgate: docker build -f runners/rocm.Dockerfile -t kernelgate-rocm .
# It has hipcc and the HIP runtime. For rocBLAS and the other libraries, name a BASE whose tag ends in -complete.
ARG BASE=rocm/dev-ubuntu-24.04:7.2.4
FROM $BASE

COPY pyproject.toml README.md LICENSE runners/install.sh /usr/src/kernelgate/
COPY ci /usr/src/kernelgate/ci
RUN /usr/src/kernelgate/install.sh "/usr/src/kernelgate[amd,clang]" hip-python==10.0.0.0.1.2 ziglang==0.17.1

ENV PATH=/opt/venv/bin:/opt/rocm/bin:$PATH ROCM_PATH=/opt/rocm
USER 1001:1001
WORKDIR /home/runner
