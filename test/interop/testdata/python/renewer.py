"""Writes 25 records to "orders" over several sessions, and fails if a connection is lost.

Its arguments are the producer's settings, as KEY=VALUE.
"""

import sys
import time

from confluent_kafka import Producer

failures = []
producer = Producer(dict(setting.split("=", 1) for setting in sys.argv[1:]), error_cb=failures.append)
for _ in range(25):
    producer.produce("orders", b"x", on_delivery=lambda failure, _: failure and failures.append(failure))
    assert producer.flush(20) == 0
    time.sleep(0.1)
assert not failures, failures
