# In a clone of kernelgate: docker build -f runners/cuda.Dockerfile -t kernelgate-cuda .
# NVRTC builds the kernels. For nvcc, pass --build-arg BASE=nvidia/cuda:12.9.1-devel-ubuntu24.04.
ARG BASE=nvidia/cuda:12.9.1-base-ubuntu24.04
FROM $BASE

COPY pyproject.toml README.md LICENSE runners/install.sh /usr/src/kernelgate/
COPY ci /usr/src/kernelgate/ci
# CUDA 12, because 13 drops sm_70.
RUN /usr/src/kernelgate/install.sh "/usr/src/kernelgate[nvidia,nvrtc,clang,inventory]" \
    cuda-bindings==12.9.11 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-nvrtc-cu12==12.9.86 ziglang==0.17.1

ENV PATH=/opt/venv/bin:$PATH
USER 1001:1001
WORKDIR /home/runner
