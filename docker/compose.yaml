# HOST_USER=$(id -u):$(id -g) docker compose -f docker/compose.yaml run --rm cuda train experiments/open.yaml
name: mtlhate

x-job: &job
  init: true
  user: ${HOST_USER:-1000:1000}
  environment: [WANDB_API_KEY, HF_TOKEN]
  volumes: ["..:/work", "cache:/cache"]
  stop_grace_period: 5m # time to write the checkpoint

services:
  cpu:
    <<: *job
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  cuda:
    <<: *job
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    shm_size: 8gb # NCCL exchanges gradients through it
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
  serve:
    <<: *job
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [serve, "${MODEL:-runs/open/model}", --host, 0.0.0.0]
    environment: [MTLHATE_API_KEY, HF_TOKEN]
    volumes: ["..:/work:ro", "cache:/cache"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]
      start_period: 1m

volumes:
  cache:
