# Two images: `--target cpu` and `--target cuda`. Build from the project's folder.
FROM python:3.14-slim-trixie AS base
ENV PIP_NO_CACHE_DIR=1 \
    HOME=/home/mtlhate \
    HF_HOME=/cache/huggingface \
    MTLHATE_CACHE=/cache/tokens \
    MTLHATE_DATA=/cache/data
# Writable by any user id, so that a container can run as the owner of the mounted folder.
RUN useradd --create-home --uid 1000 mtlhate && mkdir -p /cache /work && chmod 1777 /cache /work /home/mtlhate
WORKDIR /work
ENTRYPOINT ["mtlhate"]
CMD ["--help"]

FROM base AS cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch==2.16.0
COPY . /src
RUN pip install "/src[onnx,serve]"
USER 1000

# PyPI's torch brings its own CUDA libraries, so the host needs only the driver. torch.compile needs a C compiler.
FROM base AS cuda
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install torch==2.16.0
COPY . /src
RUN pip install "/src[onnx,serve]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
