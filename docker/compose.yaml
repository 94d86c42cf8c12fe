# A scheduler and a worker for each GPU. From the repository's root:
#   export ARCHIVE=/data/scans RESULTS=/data/results RUN_AS="$(id -u):$(id -g)"
#   mkdir -p ~/.config/gpucad
#   docker compose -f docker/compose.yaml run --rm gpucad \
#       features /archive -o features.csv --recipe ovarian --scheduler tcp://scheduler:8786
name: gpucad

x-service: &service
  image: gpucad:cuda
  user: ${RUN_AS:-1000:1000}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    # gpucad retries lost batches itself, in a way that finds the case to blame.
    DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES: "0"
    GPUCAD_SECRET_FILE: /secret/secret
  volumes:
    - ${ARCHIVE:?set ARCHIVE to the folder of scans}:/archive:ro
    - ${RESULTS:?set RESULTS to a folder for outputs}:/work
    # It keeps patients' pseudonyms the same from run to run.
    - ~/.config/gpucad:/secret

services:
  scheduler:
    <<: *service
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cuda
    entrypoint: [dask, scheduler, --dashboard-address, "127.0.0.1:0", --no-dashboard]
    command: [--host, scheduler, --port, "8786"]

  workers:
    <<: *service
    pull_policy: never
    depends_on: [scheduler]
    restart: on-failure
    entrypoint: [dask, cuda, worker, --dashboard-address, "127.0.0.1:0", --no-dashboard]
    command: ["tcp://scheduler:8786", --nthreads, "2", --memory-limit, "0"]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

  gpucad:
    <<: *service
    pull_policy: never
    profiles: [run]
    depends_on: [workers]

# Whoever reaches a Dask scheduler can run code on its workers. So no port is published, and the
# network has no route out.
networks:
  default:
    internal: true
