# An image that can stand in for apache/kafka. At the top of a clone:
#
#   docker build -f deploy/Dockerfile -t balsa .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN go run ./deploy/dist -o /dist "linux/$TARGETARCH" \
 && mkdir /balsa \
 && tar -xzf /dist/balsa_*.tar.gz -C /balsa --strip-components=1

# Testcontainers needs sh and bash in the image.
FROM debian:bookworm-slim
# Connectors that dial out over TLS need these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /balsa /opt/balsa
COPY deploy/image/run /etc/kafka/docker/run
COPY deploy/image/kafka-broker-api-versions.sh /opt/kafka/bin/kafka-broker-api-versions.sh
# Group 0 may write the volumes, because that is the group of a uid that the image does not know.
RUN useradd --uid 1000 --user-group --create-home --shell /bin/bash appuser \
 && install -d -o appuser -g root -m 0775 /var/lib/kafka/data /etc/kafka/secrets /mnt/shared/config \
 && chmod -R a+rX /etc/kafka /opt/kafka /opt/balsa \
 && chmod 0755 /etc/kafka/docker/run /opt/kafka/bin/kafka-broker-api-versions.sh \
 && ln -s /opt/balsa/balsa /usr/local/bin/balsa
# This is appuser. Kubernetes can tell only of a number that it is not root.
USER 1000:1000
VOLUME ["/var/lib/kafka/data", "/etc/kafka/secrets", "/mnt/shared/config"]
EXPOSE 9092
# Not an ENTRYPOINT: Testcontainers replaces the command with a shell.
CMD ["/etc/kafka/docker/run"]
