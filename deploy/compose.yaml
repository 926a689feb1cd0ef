# Three nodes, each a controller and a broker. At the top of a clone:
#
#   docker compose -f deploy/compose.yaml up --build --wait
#
# Clients on this machine use localhost:9092, and those in other services balsa-1:19092. Nothing is secured, so
# the ports are published on loopback only.

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: on-failure
  # A stopping broker may take 20 s to hand its partitions over.
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, balsa, topic, list, --bootstrap, "localhost:19092"]
    interval: 5s
    timeout: 20s
    retries: 12

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@balsa-1:9093,2@balsa-2:9093,3@balsa-3:9093
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_LOG_DIRS: /var/lib/kafka/data
  KAFKA_BALSA_HTTP_LISTENER: ":9292"

# No node depends on another: none is healthy before all three have started.
services:
  balsa-1:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://balsa-1:19092
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["data-1:/var/lib/kafka/data"]

  balsa-2:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9093,INTERNAL://balsa-2:19092
    ports: ["127.0.0.1:9093:9092"]
    volumes: ["data-2:/var/lib/kafka/data"]

  balsa-3:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,INTERNAL://balsa-3:19092
    ports: ["127.0.0.1:9094:9092"]
    volumes: ["data-3:/var/lib/kafka/data"]

volumes:
  data-1:
  data-2:
  data-3:
