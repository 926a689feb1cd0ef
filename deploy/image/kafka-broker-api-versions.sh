#!/bin/sh
# Stands in for Kafka's tool of this name where that is a health check: the status is 0 if the broker
# answers. It lists no APIs.
set -eu

usage() {
  echo "$1. This is balsa's stand-in for health checks, and takes --bootstrap-server HOST:PORT [--command-config FILE]." >&2
  exit 1
}

server='' config=''
while [ $# != 0 ]; do
  case $1 in
    --bootstrap-server=*) server=${1#*=} ;;
    --command-config=*) config=${1#*=} ;;
    --bootstrap-server | --command-config)
      [ $# != 1 ] || usage "$1 needs a value"
      if [ "$1" = --bootstrap-server ]; then server=$2; else config=$2; fi
      shift
      ;;
    *) usage "Unknown argument $1" ;;
  esac
  shift
done
[ -n "$server" ] || usage "No broker was named"

balsa topic list --bootstrap "$server" ${config:+--command-config "$config"} >/dev/null
echo "$server answers"
