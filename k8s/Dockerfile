# From the repository's root:
#   docker build --file k8s/Dockerfile --target cpu --tag IMAGE .    (or --target gpu)
FROM python:3.11-slim AS base

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_GRAFANA_HOST=DISABLED

# Without this file in its home, a Ray head asks cloud metadata services where it runs.
RUN useradd --create-home --uid 1000 couq && echo '{}' > /home/couq/ray_bootstrap_config.yaml
WORKDIR /home/couq

# Equal to rayVersion in base/cluster.yaml.
ENV RAY_REQUIREMENT=ray==2.61.0


FROM base AS cpu
# PyPI's torch brings CUDA's libraries, which take several GB.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install torch torchvision --index-url "$TORCH_INDEX"
COPY pyproject.toml README.md /source/
COPY couq_dist /source/couq_dist
RUN pip install "$RAY_REQUIREMENT" "/source[search,mlflow]"
USER 1000


# The wheels bring CUDA's libraries; the node brings a driver for CUDA 13.
FROM base AS gpu
# GKE mounts the driver here, and leaves it to the image to tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=/usr/local/nvidia/bin:$PATH
COPY pyproject.toml README.md /source/
COPY couq_dist /source/couq_dist
# One resolution for torch, CuPy and cuML, which must agree on CUDA's libraries.
RUN pip install "$RAY_REQUIREMENT" "/source[gpu,search,mlflow]"
USER 1000
