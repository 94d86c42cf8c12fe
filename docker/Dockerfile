# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t gpucad:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpucad:cuda .

FROM python:3.12-slim-bookworm AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.12-slim-bookworm AS base
RUN useradd --create-home --uid 1000 gpucad && install -d -o gpucad /work
# Caches lie under /tmp so that the images also run as any other --user.
ENV NUMBA_CACHE_DIR=/tmp/numba CUPY_CACHE_DIR=/tmp/cupy PYTHONUNBUFFERED=1
WORKDIR /work
ENTRYPOINT ["gpucad"]
CMD ["--help"]

# The CUDA libraries come as wheels, and the NVIDIA Container Toolkit lends the host's driver.
FROM base AS cuda
ARG CUDA=13
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[cuda${CUDA},dicom]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM base AS cpu
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[dicom]"
USER 1000
